package disk

import (
	"context"
	"fmt"
	"time"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/pause"
	"github.com/keelmq/keelmq/store"
)

const watchTick = 50 * time.Millisecond

// Watchdog notices a disk that hangs, which Raft never would: its heartbeats go on.
type Watchdog struct {
	Replica *fsm.Replica
	Reserve *store.Reserve
	Dir     string
	// A write that hangs for Stall makes the disk count as stalled, and one that hangs for Timeout as failed.
	Stall, Timeout time.Duration
	// Changed is told when the disk stalls or recovers. full says that a write waits for room.
	Changed func(stalled, full bool)
}

// Run returns the disk's fault, or nil when ctx ends. It counts ticks, so that a paused
// process is no hung disk. A write that waits for room stalls the disk too, but is never a fault.
func (w Watchdog) Run(ctx context.Context) error {
	var last uint64
	var hung time.Duration
	var wasStalled bool
	for pause.UntilTick(ctx, watchTick) {
		finished, busy := w.Replica.Log().Activity()
		waiting := w.Reserve.Waiting()
		hung += watchTick
		if !busy || waiting || finished != last {
			last, hung = finished, 0
		}
		if err := w.Replica.Err(); err != nil {
			return fmt.Errorf("writing to the data folder: %w", err)
		}
		if hung >= w.Timeout {
			return fmt.Errorf("the disk under %s has not finished a write for %v", w.Dir, w.Timeout)
		}
		if stalled := waiting || hung >= w.Stall; stalled != wasStalled {
			w.Changed(stalled, waiting)
			wasStalled = stalled
		}
	}
	return nil
}
