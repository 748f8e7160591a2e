package remotingfront

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"time"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
	"github.com/keelmq/keelmq/store"
)

const (
	// movedPerEntry bounds what timers, check-backs or retention put into one entry,
	// so that sends get their turn in between.
	movedPerEntry = 256 << 10
	// maxTimerWait bounds how late a jump of the wall clock is noticed.
	maxTimerWait = 250 * time.Millisecond
)

func (l *leader) wakeTimers() {
	select {
	case l.timerAdded <- struct{}{}:
	default:
	}
}

// fireTimers enqueues each timer when it is due. Commit ignores one that an
// earlier leader has fired already.
func (l *leader) fireTimers() {
	for ctx := l.lead.Context(); ctx.Err() == nil; {
		due, wait := l.dueTimers()
		woken := l.timerAdded
		if len(due) > 0 {
			if l.fire(due) == nil {
				continue
			}
			wait, woken = maxTimerWait, nil // the disk is full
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
func (l *leader) dueTimers() (due []fsm.Timer, wait time.Duration) {
	now := l.now()
	next := now + maxTimerWait.Milliseconds()
	l.replica.View(func(s *fsm.State) { next = min(next, cmp.Or(s.Pending.NextDue(), next)) })
	if next > now {
		return nil, time.Duration(next-now) * time.Millisecond
	}
	next = now + maxTimerWait.Milliseconds()
	isDue := func(at int64) bool {
		if at > now {
			next = min(next, at)
		}
		return at <= now
	}
	pending := l.replica.Pending()
	var owners []uint32
	pending.OwnersByTime(func(owner fsm.Owner) bool {
		if !isDue(owner.Next) {
			return false
		}
		owners = append(owners, owner.ID)
		return true
	})
	for _, owner := range owners {
		room := movedPerEntry / len(owners)
		pending.Timers(fsm.Handle{Owner: owner}, func(t fsm.Timer) bool {
			switch {
			case !isDue(t.Due):
				return false
			case pending.Lost(t.Handle) || l.unreadable.rests(t.Handle):
				return true
			}
			due, room = append(due, t), room-int(t.Location.Size)
			return room > 0
		})
	}
	return due, time.Duration(next-now) * time.Millisecond
}

func (l *leader) fire(due []fsm.Timer) error {
	records, entry := l.replica.Records(), entryWriter{lead: l.lead}
	for _, t := range due {
		record, err := records.At(t.Location)
		if errors.Is(err, store.ErrNotFound) { // retention has moved it
			record, err = records.Pending(t.Handle)
		}
		if err != nil {
			l.noteUnreadable(records, t.Handle, err)
			continue
		}
		if err := entry.add(l.release(entry.commands, &record, t.Handle, 0)); err != nil {
			return err
		}
	}
	return entry.flush()
}

// release adds the command that enqueues a pending record. If its topic has since
// been given fewer queues, it goes to one that is still read.
func (l *leader) release(c fsm.Commands, record *message.Record, h fsm.Handle, due int64) fsm.Commands {
	if config, _ := l.topic(record.Topic); config.ReadQueues > 0 {
		record.QueueID %= config.ReadQueues
	}
	return c.Release(record, h, due)
}

// recallHandle has the shape that the Java client takes apart to find the broker.
func (b *Broker) recallHandle(topic string, h fsm.Handle, uniqueKey string) string {
	return base64.URLEncoding.EncodeToString(fmt.Appendf(nil, "v1 %s %s %d+%d %s", topic, b.opts.BrokerName, h.Due, h.Position, cmp.Or(uniqueKey, "-")))
}

func (s *session) recall(request *remoting.Command) (*remoting.Command, error) {
	var topic, brokerName string
	var h fsm.Handle
	text, err := base64.URLEncoding.DecodeString(request.Fields.Get("recallHandle"))
	if err == nil {
		_, err = fmt.Sscanf(string(text), "v1 %s %s %d+%d", &topic, &brokerName, &h.Due, &h.Position)
	}
	if err != nil || h.Due <= 0 || brokerName != s.opts.BrokerName || topic != request.Fields.Get("topic") {
		return nil, message.Errorf(message.Invalid, "the recall handle is not one that this broker gave for this topic")
	}
	tooLate := message.Errorf(message.NotFound, "the message has been delivered or recalled already")
	if err := s.lead.Barrier(); err != nil {
		return nil, err
	}
	records := s.replica.Records()
	// A send that was repeated, and stored once, has a handle with the time of the repeat.
	if stored, found := records.TimerAt(h.Position); found {
		h = stored
	}
	s.replica.View(func(state *fsm.State) { h.Owner = state.OwnerOf(topic).ID })
	record, _, err := s.inspectPending(records, h)
	if err != nil || record.Topic != topic {
		return nil, tooLate
	}
	results, err := s.lead.Do(fsm.Commands{}.Cancel(h))
	if err == nil && results[0].Outcome != fsm.Done {
		err = tooLate
	}
	return remoting.OK(remoting.Text("msgId", record.Properties.Get(message.PropertyUniqueKey))), err
}
