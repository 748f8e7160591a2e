package pending

import (
	"errors"
	"fmt"
	"maps"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/store"
)

// A pending record that could not be read is tried again after a pause that doubles.
const (
	minUnreadablePause = 100 * time.Millisecond
	maxUnreadablePause = 10 * time.Second
)

// unreadable is the pending records that this leader has failed to read, by position.
type unreadable struct {
	mu       sync.RWMutex
	failures map[int64]failure
}

type failure struct {
	handle fsm.Handle
	at     time.Time
	pause  time.Duration
}

// Rests reports whether it is too soon to read a record again.
func (p *Pending) Rests(h fsm.Handle) bool {
	u := &p.unreadable
	u.mu.RLock()
	defer u.mu.RUnlock()
	f, failed := u.failures[h.Position]
	return failed && time.Since(f.at) < f.pause
}

// add reports whether the failure is the record's first.
func (u *unreadable) add(h fsm.Handle) (first bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.failures == nil {
		u.failures = map[int64]failure{}
	}
	pause := u.failures[h.Position].pause
	u.failures[h.Position] = failure{h, time.Now(), min(max(2*pause, minUnreadablePause), maxUnreadablePause)}
	return pause == 0
}

// Damaged counts the pending records that are known to be damaged.
func (p *Pending) Damaged() int {
	u := &p.unreadable
	u.mu.RLock()
	failures := maps.Clone(u.failures)
	u.mu.RUnlock()
	pending, records := p.replica.Pending(), p.replica.Records()
	count := pending.LostCount()
	for position, f := range failures {
		if _, err := records.Pending(f.handle); IsDamage(err) {
			count++
			continue
		}
		u.mu.Lock()
		delete(u.failures, position) // it is mended, gone or counted as lost
		u.mu.Unlock()
	}
	return count
}

// IsDamage tells bad bytes from a failure that says nothing about them, such as too many open files.
func IsDamage(err error) bool {
	_, damaged := errors.AsType[*store.DamageError](err)
	return damaged || errors.Is(err, syscall.EIO)
}

// Read reads a pending record, and reports it if it is damaged.
func (p *Pending) Read(records *fsm.Records, h fsm.Handle) (message.Record, error) {
	record, err := records.Pending(h)
	if err != nil {
		p.NoteUnreadable(records, h, err)
	}
	return record, err
}

// Inspect is Read for a caller that can do without the body: of a record that
// cannot be read, it returns what remains. Its only error is store.ErrNotFound.
func (p *Pending) Inspect(records *fsm.Records, h fsm.Handle) (record message.Record, damaged bool, err error) {
	record, err = p.Read(records, h)
	if err == nil || errors.Is(err, store.ErrNotFound) {
		return record, false, err
	}
	return records.Remains(h), IsDamage(err) || errors.Is(err, fsm.ErrLost), nil
}

// NoteUnreadable reports a failed read of a record that is still pending, and has it rest.
func (p *Pending) NoteUnreadable(records *fsm.Records, h fsm.Handle, cause error) {
	_, pending := p.replica.PendingLocation(h)
	if !pending || errors.Is(cause, fsm.ErrLost) {
		return
	}
	first := p.unreadable.add(h)
	if first {
		p.report("cannot read a pending message: it waits for a repair, and `keelmq pending --damaged` lists it", records.Remains(h), h, cause)
	}
}

func (p *Pending) report(what string, remains message.Record, h fsm.Handle, cause error) {
	p.damageReports.Do(func() {
		p.opts.Logger.Error(what, "topic", remains.Topic, "id", hclog.Quote(remains.Properties.Get(message.PropertyUniqueKey)), "position", h.Position, "error", cause)
	})
}

// salvage returns what retention is to carry forward for a damaged record: a peer's copy or,
// once every member is known to have none, its remains.
func (p *Pending) salvage(records *fsm.Records, h fsm.Handle, cause error) (record message.Record, err error) {
	location, pending := p.replica.PendingLocation(h)
	if !pending {
		return record, store.ErrNotFound
	}
	whole, askedAll := p.peerCopy(location, func(b []byte) bool {
		_, whole := fsm.DecodeRecord(b)
		return whole
	})
	switch {
	case whole != nil:
		record, _ = fsm.DecodeRecord(whole)
	case askedAll:
		record = records.Remains(h)
		p.report("a pending message is lost, since no replica has it whole: `keelmq pending --damaged` lists it until it is dropped", record, h, cause)
	default:
		err = fmt.Errorf("a pending message is damaged, and a member that may have it whole does not answer; "+
			"start that member, or drop what `keelmq pending --damaged` lists: %w", cause)
	}
	return record, err
}
