package remotingfront

import (
	"errors"
	"fmt"
	"maps"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/repair"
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

// rests reports whether it is too soon to read a record again.
func (u *unreadable) rests(h fsm.Handle) bool {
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

// damagedPending counts the pending records that are known to be damaged.
func (l *leader) damagedPending() int {
	u := &l.unreadable
	u.mu.RLock()
	failures := maps.Clone(u.failures)
	u.mu.RUnlock()
	pending, records := l.replica.Pending(), l.replica.Records()
	count := pending.LostCount()
	for position, f := range failures {
		if _, err := records.Pending(f.handle); isDamage(err) {
			count++
			continue
		}
		u.mu.Lock()
		delete(u.failures, position) // it is mended, gone or counted as lost
		u.mu.Unlock()
	}
	return count
}

// isDamage tells bad bytes from a failure that says nothing about them, such as too many open files.
func isDamage(err error) bool {
	_, damaged := errors.AsType[*store.DamageError](err)
	return damaged || errors.Is(err, syscall.EIO)
}

// readPending reads a pending record, and reports it if it is damaged.
func (l *leader) readPending(records *fsm.Records, h fsm.Handle) (message.Record, error) {
	record, err := records.Pending(h)
	if err != nil {
		l.noteUnreadable(records, h, err)
	}
	return record, err
}

// inspectPending is readPending for a caller that can do without the body: of a record that
// cannot be read, it returns what remains. Its only error is store.ErrNotFound.
func (l *leader) inspectPending(records *fsm.Records, h fsm.Handle) (record message.Record, damaged bool, err error) {
	record, err = l.readPending(records, h)
	if err == nil || errors.Is(err, store.ErrNotFound) {
		return record, false, err
	}
	return records.Remains(h), isDamage(err) || errors.Is(err, fsm.ErrLost), nil
}

func (l *leader) noteUnreadable(records *fsm.Records, h fsm.Handle, cause error) {
	pending := false
	l.replica.View(func(s *fsm.State) { _, pending = s.Pending.Location(h) })
	if !pending || errors.Is(cause, fsm.ErrLost) {
		return
	}
	if first := l.unreadable.add(h); first {
		l.reportPending("cannot read a pending message: it waits for a repair, and `keelmq pending --damaged` lists it", records.Remains(h), h, cause)
	}
}

func (l *leader) reportPending(what string, remains message.Record, h fsm.Handle, cause error) {
	l.room.damageReports.Do(func() {
		l.logger.Error(what, "topic", remains.Topic, "id", hclog.Quote(remains.Properties.Get(message.PropertyUniqueKey)), "position", h.Position, "error", cause)
	})
}

// salvage returns what retention is to carry forward for a damaged record: a peer's copy or,
// once every member is known to have none, its remains.
func (l *leader) salvage(records *fsm.Records, h fsm.Handle, cause error) (record message.Record, err error) {
	location, pending := l.replica.Pending().Location(h)
	if !pending {
		return record, store.ErrNotFound
	}
	whole, askedAll := repair.PeerCopy(l.group.Member(), l.replica, location, func(b []byte) bool {
		_, whole := fsm.DecodeRecord(b)
		return whole
	})
	switch {
	case whole != nil:
		record, _ = fsm.DecodeRecord(whole)
	case askedAll:
		record = records.Remains(h)
		l.reportPending("a pending message is lost, since no replica has it whole: `keelmq pending --damaged` lists it until it is dropped", record, h, cause)
	default:
		err = fmt.Errorf("a pending message is damaged, and a member that may have it whole does not answer; "+
			"start that member, or drop what `keelmq pending --damaged` lists: %w", cause)
	}
	return record, err
}
