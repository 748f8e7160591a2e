// Package memory says how much memory the process may use. Every limit that
// depends on it is a fixed part of Limit.
package memory

import "runtime/debug"

// assumed stands in for a limit that is higher, or not set.
const assumed = 8 << 30

// Limit returns the Go runtime's memory limit, up to 8 GiB.
func Limit() int64 { return min(debug.SetMemoryLimit(-1), assumed) }
