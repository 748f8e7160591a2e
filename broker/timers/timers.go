// Package timers works out when a delayed message is due, enqueues it then, and recalls it.
//
// Invariants:
//   - No message is enqueued before its time, by the group's clock.
//   - A timer fires or is recalled once, whichever command commits first.
//   - One topic's backlog does not make the timers of others late.
package timers

import (
	"cmp"
	"errors"
	"time"

	"github.com/keelmq/keelmq/broker/pending"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/raftlog"
	"github.com/keelmq/keelmq/store"
)

// maxWait bounds how late a jump of the wall clock is noticed.
const maxWait = 250 * time.Millisecond

// Options is what Timers needs of the broker's settings.
type Options struct {
	// DelayLevels is the delay of each level, from 1 on.
	DelayLevels []time.Duration
	// Now is the group's wall time.
	Now func() time.Time
}

// Timers fires the timers during one leadership.
type Timers struct {
	lead    *raftlog.Leadership
	replica *fsm.Replica
	pending *pending.Pending
	opts    Options
	added   chan struct{}
}

// New returns the Timers of a leadership. The caller must call Run.
func New(lead *raftlog.Leadership, replica *fsm.Replica, pending *pending.Pending, opts Options) *Timers {
	return &Timers{lead: lead, replica: replica, pending: pending, opts: opts, added: make(chan struct{}, 1)}
}

// now is in epoch ms.
func (t *Timers) now() int64 { return t.opts.Now().UnixMilli() }

// Wake tells Run that a timer has been committed. It does not block.
func (t *Timers) Wake() {
	select {
	case t.added <- struct{}{}:
	default:
	}
}

// Run enqueues each timer when it is due. Commit ignores one that an
// earlier leader has fired already.
func (t *Timers) Run() {
	for ctx := t.lead.Context(); ctx.Err() == nil; {
		due, wait := t.dueTimers()
		woken := t.added
		if len(due) > 0 {
			err := t.fire(due)
			if err == nil {
				continue
			}
			wait, woken = maxWait, nil // the disk is full
		}
		select {
		case <-time.After(wait):
		case <-woken:
		case <-ctx.Done():
		}
	}
}

// dueTimers returns a round of timers, or how long to wait for the next. Each topic has an
// equal part of a round, so that one's backlog does not make the timers of others late.
func (t *Timers) dueTimers() (due []fsm.Timer, wait time.Duration) {
	now := t.now()
	next := now + maxWait.Milliseconds()
	next = min(next, cmp.Or(t.replica.NextDue(), next))
	if next > now {
		return nil, time.Duration(next-now) * time.Millisecond
	}
	next = now + maxWait.Milliseconds()
	isDue := func(at int64) bool {
		if at > now {
			next = min(next, at)
		}
		return at <= now
	}
	snapshot := t.replica.Pending()
	var owners []uint32
	snapshot.OwnersByTime(func(owner fsm.Owner) bool {
		if !isDue(owner.Next) {
			return false
		}
		owners = append(owners, owner.ID)
		return true
	})
	for _, owner := range owners {
		budget := pending.BytesPerEntry / len(owners)
		snapshot.Timers(fsm.Handle{Owner: owner}, func(timer fsm.Timer) bool {
			switch {
			case !isDue(timer.Due):
				return false
			case snapshot.Lost(timer.Handle) || t.pending.Rests(timer.Handle):
				return true
			}
			due, budget = append(due, timer), budget-int(timer.Location.Size)
			return budget > 0
		})
	}
	return due, time.Duration(next-now) * time.Millisecond
}

func (t *Timers) fire(due []fsm.Timer) error {
	records, entry := t.replica.Records(), t.pending.Writer()
	for _, timer := range due {
		record, err := records.At(timer.Location)
		if errors.Is(err, store.ErrNotFound) { // retention has moved it
			record, err = records.Pending(timer.Handle)
		}
		if err != nil {
			t.pending.NoteUnreadable(records, timer.Handle, err)
			continue
		}
		if err := entry.Add(t.pending.Release(entry.Commands, &record, timer.Handle, 0)); err != nil {
			return err
		}
	}
	return entry.Flush()
}
