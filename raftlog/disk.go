package raftlog

import (
	"errors"
	"fmt"
	"time"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/store"
)

const (
	// markInterval bounds what a restart must write again, and must wait for a
	// leader to confirm.
	markInterval = 200 * time.Millisecond
	diskTick     = 50 * time.Millisecond
	// Free space is measured at each spaceInterval, and whenever the log has grown by spaceStep.
	spaceInterval = 100 * time.Millisecond
	spaceStep     = 256 << 10
	// The space set aside for a disk that something else fills. It takes a
	// segment's index and checkpoint, and offsets for a long while.
	minReserve = 4 << 20
	maxReserve = 64 << 20
	// zerosAhead is the most that an append writes beyond its entries.
	zerosAhead = 256 << 10
)

// diskState is a member's disk at the moment when its log ended at LogEnd.
type diskState struct {
	LogEnd int64
	// Free is the space that anybody can take, and Reserve what the member holds besides.
	Free, Reserve int64
	// Floor is what the member must keep, to seal the entries that it has.
	Floor int64
}

// room returns how much more the member can append.
func (d diskState) room() int64 { return d.Free + d.Reserve - d.Floor }

// sealSize returns what ending a segment after an entry will write. A checkpoint holds that entry.
func sealSize(owed fsm.Liabilities, last store.Entry) int64 {
	return owed.Index + owed.Checkpoint + int64(len(last.Data))
}

func (g *Group) markLoop() {
	for sleep(g.ctx, markInterval) {
		if err := g.replica.Mark(); err != nil {
			g.cancel(fmt.Errorf("writing the marker: %w", err))
		}
	}
}

func (g *Group) spaceLoop() {
	for sleep(g.ctx, spaceInterval) {
		g.tendDisk()
	}
}

// tendDisk refills the reserve, and measures all that takes a while.
func (g *Group) tendDisk() {
	if err := g.reserve.Fill(); err != nil && !errors.Is(err, errors.ErrUnsupported) {
		g.complain("cannot reserve disk space", err)
	}
	g.measureDisk(sealSize(g.replica.Liabilities(), g.log.Last()) + zerosAhead)
}

func (g *Group) measureDisk(floor int64) diskState {
	last, reserve := g.log.Last(), g.reserve.Held()
	free, err := g.log.Free()
	if err != nil {
		g.complain("cannot measure the free disk space", err)
		return *g.disk.Load()
	}
	// The smaller of two looks, since space that moves in or out of the reserve must not count twice.
	d := diskState{LogEnd: last.End(), Free: free, Reserve: min(reserve, g.reserve.Held()), Floor: floor}
	g.disk.Store(&d)
	return d
}

// diskNow measures only if the last measurement is too far behind the log.
func (g *Group) diskNow() diskState {
	d, last := *g.disk.Load(), g.log.Last()
	grown := last.End() - d.LogEnd
	if grown < 0 || grown > spaceStep {
		return g.measureDisk(d.Floor)
	}
	d.LogEnd, d.Free = last.End(), d.Free-grown
	return d
}

// shedLoop frees the space of a member that is full. The command that would do so is
// among the entries that it has no room for, so the leader's pings name its base.
func (g *Group) shedLoop() {
	for sleep(g.ctx, spaceInterval) {
		if g.View().full {
			_ = g.fail(g.replica.DropBefore(g.leaderBase.Load()))
		}
	}
}

// watchDisk deals with a disk that hangs, which the library would never notice:
// its heartbeats go on. It counts ticks, so that a paused process is no hung disk.
// A write that waits for room stalls the node too, but never stops it.
func (g *Group) watchDisk() {
	var last uint64
	var hung time.Duration
	var wasStalled bool
	for sleep(g.ctx, diskTick) {
		finished, busy := g.log.Activity()
		waiting := g.reserve.Waiting()
		if hung += diskTick; !busy || waiting || finished != last {
			last, hung = finished, 0
		}
		if err := g.replica.Err(); err != nil {
			g.cancel(fmt.Errorf("writing to the data folder: %w", err))
		} else if hung >= g.opts.DiskTimeout {
			g.cancel(fmt.Errorf("the disk under %s has not finished a write for %v", g.opts.Dir, g.opts.DiskTimeout))
		}
		if stalled := waiting || hung >= g.opts.DiskStall; stalled != wasStalled {
			g.logger.Warn("the disk's state changed", "stalled", stalled, "full", waiting)
			g.update(func(l *local) { l.stalled = stalled })
			wasStalled = stalled
		}
	}
}
