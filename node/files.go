package node

import (
	"math"
	"syscall"
)

// maxHTTPConns keeps the HTTP port within the files that clients leave spare. More wait to be accepted.
const maxHTTPConns = 256

// openFiles returns how many files the process may have open. Go has already
// raised the soft limit to the hard one.
func openFiles() int {
	limit := syscall.Rlimit{Cur: 1024}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // it fails only on a bad argument
	return int(min(limit.Cur, math.MaxInt32))
}
