package main

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"
)

// cpuSeconds is the time that the servers have run so far, in their own code and in the kernel.
func (c *cluster) cpuSeconds() (total float64, err error) {
	for _, s := range c.servers {
		process, err := procfs.NewProc(s.Pid())
		if err != nil {
			return 0, err
		}
		stat, err := process.Stat()
		if err != nil {
			return 0, err
		}
		total += stat.CPUTime()
	}
	return total, nil
}

// busyCores waits for a workload's ramp, and returns how many cores the servers use for its duration.
func (c *cluster) busyCores(ctx context.Context, w workload) (float64, error) {
	sleep(ctx, w.Warmup)
	began := time.Now()
	before, firstErr := c.cpuSeconds()
	sleep(ctx, w.Duration)
	after, lastErr := c.cpuSeconds()
	return (after - before) / time.Since(began).Seconds(), errors.Join(firstErr, lastErr)
}

// compilerSeconds is the time that the JIT compilers of the cluster's JVMs have run so far.
func (c *cluster) compilerSeconds() (total float64) {
	for _, p := range slices.Concat(c.servers, c.clients) {
		// A process that is gone is noticed elsewhere, and threads come and go.
		threads, _ := procfs.AllThreads(p.Pid())
		for _, thread := range threads {
			if stat, err := thread.Stat(); err == nil && strings.Contains(stat.Comm, "CompilerThre") {
				total += stat.CPUTime()
			}
		}
	}
	return total
}
