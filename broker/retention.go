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
		err := l.retainOnce()
		benign := errors.Is(err, store.ErrNotFound) || errors.Is(err, raftlog.ErrNotProposed) || errors.Is(err, raftlog.ErrUnknownOutcome)
		if err != nil && !benign && time.Since(complained) > time.Minute {
			complained = time.Now()
			l.logger.Error("retention cannot go on", "error", err)
		}
	})
}

func (l *leader) retainOnce() error {
	last := l.replica.Log().Last()
	now, keep := l.now(), l.opts.Retention.Milliseconds()
	var through, next fsm.Segment
	var roll bool
	l.replica.View(func(s *fsm.State) {
		// A slow segment is ended early, or its oldest messages would stay for ever.
		roll = s.Open.Oldest != 0 && now-s.Open.Oldest > keep/4
		for i, seg := range s.Sealed {
			after := s.SegmentAfter(i)
			// Pending records do not count: they would only be carried forward again.
			tooBig := l.opts.RetentionSize > 0 && last.End()-after.Position-s.Pending.Bytes() >= l.opts.RetentionSize
			if !tooBig && now-seg.Newest <= keep {
				break
			}
			through, next = seg, after
		}
	})
	if roll {
		return l.lead.Roll()
	}
	if through.First == 0 {
		return nil
	}
	plan, err := l.replica.PlanRetain(through)
	if err == nil {
		err = l.carryForward(next.Position)
	}
	if err != nil {
		return err
	}
	return l.lead.Change(plan)
}

// carryForward stores anew the pending records that lie before a position.
func (l *leader) carryForward(position int64) error {
	handles := l.replica.PendingBefore(position)
	records := l.replica.Records()
	defer records.Close()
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
