// Package memory says how much memory the process may use. Every limit that
// depends on it is a fixed part of Limit.
package memory

import (
	"errors"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// assumed stands in for a limit that is higher, or not set.
const assumed = 8 << 30

// Limit returns the Go runtime's memory limit, up to 8 GiB.
func Limit() int64 { return min(debug.SetMemoryLimit(-1), assumed) }

// LearnLimit gives the Go runtime the limit of the process's cgroup, less a fifth for
// the program's code, sockets and the page cache. GOMEMLIMIT takes precedence.
func LearnLimit() error {
	_, err := memlimit.Set(memlimit.WithRatio(0.8))
	if errors.Is(err, memlimit.ErrCgroupsNotSupported) || errors.Is(err, memlimit.ErrNoCgroup) {
		return nil
	}
	return err
}
