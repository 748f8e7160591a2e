package broker

import (
	"errors"
	"time"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/housekeeping"
	"github.com/keelmq/keelmq/raftlog"
	"github.com/keelmq/keelmq/store"
)

const retentionInterval = 250 * time.Millisecond

// retain drops the segments that are past the retention time or size. It is a
// command in the log, so all replicas drop the same.
func (l *leader) retain() {
	var complained time.Time
	housekeeping.Every(l.lead.Context(), retentionInterval, func() {
		// One segment at a time, so that carrying forward needs room for no more.
		more, err := l.retainOnce()
		for more && err == nil {
			more, err = l.retainOnce()
		}
		benign := errors.Is(err, store.ErrNotFound) || errors.Is(err, raftlog.ErrNotProposed) || errors.Is(err, raftlog.ErrUnknownOutcome)
		if err != nil && !benign && time.Since(complained) > time.Minute {
			complained = time.Now()
			l.logger.Error("retention cannot go on", "error", err)
		}
	})
}

func (l *leader) retainOnce() (dropped bool, err error) {
	last := l.replica.Log().Last()
	now, keep := l.now(), l.opts.Retention.Milliseconds()
	var oldest, next fsm.Segment
	var roll, due bool
	l.replica.View(func(s *fsm.State) {
		// A slow segment is ended early, or its oldest messages would stay for ever.
		roll = s.Open.Oldest != 0 && now-s.Open.Oldest > keep/4
		if len(s.Sealed) == 0 {
			return
		}
		oldest, next = s.Sealed[0], s.SegmentAfter(0)
		// Pending records do not count: they would only be carried forward again.
		tooBig := l.opts.RetentionSize > 0 && last.End()-next.Position-s.Pending.Bytes() >= l.opts.RetentionSize
		due = tooBig || now-oldest.Newest > keep
	})
	if roll {
		return false, l.lead.Roll()
	}
	if !due {
		return false, nil
	}
	plan, err := l.replica.PlanRetain(oldest)
	if err == nil {
		err = l.carryForward(next.Position)
	}
	if err != nil {
		return false, err
	}
	results, err := l.lead.Do(fsm.Encode(plan))
	return err == nil && results[0].Outcome == fsm.Done, err
}

// carryForward stores anew the pending records that lie before a position.
func (l *leader) carryForward(position int64) error {
	handles := l.replica.PendingBefore(position)
	records := l.replica.Records()
	var commands fsm.Commands
	for i, h := range handles {
		record, err := records.Pending(h)
		if err == nil {
			commands = commands.Carry(&record, h)
		} else if !errors.Is(err, store.ErrNotFound) {
			return err
		}
		if len(commands) >= movedPerEntry || i == len(handles)-1 {
			if _, err := l.lead.Do(commands); err != nil {
				return err
			}
			commands = commands[:0]
		}
	}
	return nil
}
