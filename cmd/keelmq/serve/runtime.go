package serve

import (
	"os"
	"runtime"
	"runtime/debug"
)

// gcPercent trades some memory for fewer collections: the live heap is small,
// and every message passes through it.
const gcPercent = 200

// fewCores is where context switches cost more than a late timer does.
const fewCores = 4

// tuneRuntime changes the whole process, so an embedded node goes without.
func tuneRuntime() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	if runtime.NumCPU() <= fewCores {
		slackenTimers()
	}
}
