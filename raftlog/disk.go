package raftlog

import (
	"errors"
	"fmt"
	"time"
)

const (
	// markInterval bounds what a restart must write again, and must wait for a
	// leader to confirm.
	markInterval = 200 * time.Millisecond
	diskTick     = 50 * time.Millisecond
	// spaceInterval is how often free space is measured.
	spaceInterval = 100 * time.Millisecond
	// The space set aside for a disk that something else fills. It takes a
	// segment's index and checkpoint, and offsets for a long while.
	minReserve = 4 << 20
	maxReserve = 64 << 20
)

func (g *Group) markLoop() {
	for sleep(g.ctx, markInterval) {
		if err := g.replica.Mark(); err != nil {
			g.cancel(fmt.Errorf("writing the marker: %w", err))
		}
	}
}

func (g *Group) spaceLoop() {
	for sleep(g.ctx, spaceInterval) {
		g.measureDisk()
	}
}

func (g *Group) measureDisk() {
	free, err := g.log.Free()
	if err == nil {
		g.free.Store(free)
		err = g.reserve.Fill()
	}
	if err != nil && !errors.Is(err, errors.ErrUnsupported) {
		g.complain("cannot measure or reserve disk space", err)
	}
}

// Space returns the least free space on the disk of any member that is up, and
// names that disk. A follower that ran out would stop, and could not come back.
func (l *Leadership) Space() (free int64, disk string) {
	g := l.group
	free, disk = g.free.Load(), g.opts.Name+":"+g.opts.Dir
	for _, voter := range g.voters() {
		if f := g.followers.get(voter.ID, l.term); f.watches > 0 && f.free < free {
			free, disk = f.free, nameOf(voter.ID)+":"+f.dir
		}
	}
	return free, disk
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
