package raftlog

import (
	"fmt"
	"time"
)

const (
	// markInterval bounds what a restart must write again, and must wait for a
	// leader to confirm.
	markInterval = 200 * time.Millisecond
	diskTick     = 50 * time.Millisecond
)

func (g *Group) markLoop() {
	for sleep(g.ctx, markInterval) {
		if err := g.replica.Mark(); err != nil {
			g.cancel(fmt.Errorf("writing the marker: %w", err))
		}
	}
}

// watchDisk deals with a disk that hangs, which the library would never notice:
// its heartbeats go on. It counts ticks, so that a paused process is no hung disk.
func (g *Group) watchDisk() {
	var last uint64
	var hung time.Duration
	for sleep(g.ctx, diskTick) {
		finished, busy := g.log.Activity()
		if hung += diskTick; !busy || finished != last {
			last, hung = finished, 0
		}
		if err := g.replica.Err(); err != nil {
			g.cancel(fmt.Errorf("writing to the data folder: %w", err))
		} else if hung >= g.opts.DiskTimeout {
			g.cancel(fmt.Errorf("the disk under %s has not finished a write for %v", g.opts.Dir, g.opts.DiskTimeout))
		}
		if stalled := hung >= g.opts.DiskStall; stalled != g.View().stalled {
			g.logger.Warn("the disk's state changed", "stalled", stalled)
			g.update(func(l *local) { l.stalled = stalled })
		}
	}
}
