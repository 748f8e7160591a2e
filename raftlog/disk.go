package raftlog

import (
	"fmt"
	"time"

	"github.com/keelmq/keelmq/internal/disk"
	"github.com/keelmq/keelmq/internal/pause"
)

// markInterval bounds what a restart must write again, and must wait for a leader to confirm.
const markInterval = 200 * time.Millisecond

// tendDisk starts the meter and the watchdog. A stalled disk keeps the node from leading.
func (g *Group) tendDisk() {
	watchdog := disk.Watchdog{
		Replica: g.replica, Reserve: g.reserve, Dir: g.opts.Dir, Stall: g.opts.DiskStall, Timeout: g.opts.DiskTimeout,
		Changed: func(stalled, full bool) {
			g.logger.Warn("the disk's state changed", "stalled", stalled, "full", full)
			g.views.update(func(l *local) { l.stalled = stalled })
		},
	}
	g.workers.Go(func() { _ = g.fail(watchdog.Run(g.ctx)) })
	g.workers.Go(func() { g.meter.Run(g.ctx) })
}

func (g *Group) markLoop() {
	for pause.UntilTick(g.ctx, markInterval) {
		if err := g.replica.Mark(); err != nil {
			g.cancel(fmt.Errorf("writing the marker: %w", err))
		}
	}
}

// shedLoop frees the space of a member that is full. The command that would do so is
// among the entries that it has no room for, so the leader's pings name its base.
func (g *Group) shedLoop() {
	for pause.UntilTick(g.ctx, disk.Interval) {
		if g.View().full {
			_ = g.fail(g.replica.DropBefore(g.detector.leaderBase.Load()))
		}
	}
}
