package serve

import (
	"syscall"
	"time"
)

// slackenTimers lets the kernel fire timers a little late. Go's monitor thread
// naps for 20 µs at a time during every fsync, and preempts real work on waking.
func slackenTimers() {
	const slack = 500 * time.Microsecond
	_, _, _ = syscall.AllThreadsSyscall(syscall.SYS_PRCTL, syscall.PR_SET_TIMERSLACK, uintptr(slack), 0) // a cgo build refuses, and is only slower
}
