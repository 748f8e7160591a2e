package compat

import (
	"runtime"
	"sync"
	"time"

	"github.com/prometheus/procfs"
)

var starting sync.Mutex

// awaitSpareCPU lets tests start their clients and JVMs one by one, while few threads wait for a core.
// All at once they would starve each other past timeouts that cannot be set, such as Java's 1 s for a lock.
func awaitSpareCPU() {
	const (
		calmSamples = 3
		interval    = 25 * time.Millisecond
		// limit keeps the tests going on a machine that something else keeps busy.
		limit = 5 * time.Second
	)
	starting.Lock()
	defer starting.Unlock()
	proc, err := procfs.NewDefaultFS()
	for calm, end := 0, time.Now().Add(limit); err == nil && calm < calmSamples && time.Now().Before(end); {
		time.Sleep(interval)
		var stat procfs.Stat
		stat, err = proc.Stat()
		if calm++; stat.ProcessesRunning > uint64(2*runtime.NumCPU()+1) {
			calm = 0
		}
	}
}
