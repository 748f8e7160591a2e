package broker

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"time"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/remoting"
	"github.com/keelmq/keelmq/store"
)

const (
	maxPendingRecords = 10_000_000
	// timerBytes and halfBytes estimate the memory of each.
	timerBytes, halfBytes = 16, 100
	// movedPerEntry bounds what timers, check-backs or retention put into one entry,
	// so that sends get their turn in between.
	movedPerEntry = 256 << 10
	// maxTimerWait bounds how late a jump of the wall clock is noticed.
	maxTimerWait = 250 * time.Millisecond
	// unreadableRetry is how soon timers that could not be read are tried again.
	unreadableRetry = 10 * time.Second
)

func (b *Broker) checkPendingRoom() (err error) {
	b.replica.View(func(s *fsm.State) {
		timers, halves := s.Pending.Timers.Len(), s.Pending.Halves.Len()
		if timers+halves >= maxPendingRecords || int64(timers*timerBytes+halves*halfBytes) >= b.room.maxDeferred {
			err = remoting.Errorf(remoting.ServiceNotAvailable, "%d delayed and %d transactional messages are already pending, which is this node's limit", timers, halves)
		}
	})
	return err
}

func (l *leader) wakeTimers() {
	select {
	case l.timerAdded <- struct{}{}:
	default:
	}
}

// fireTimers enqueues each timer when it is due. Commit ignores one that an
// earlier leader has fired already.
func (l *leader) fireTimers() {
	unreadable, since := map[fsm.Handle]bool{}, time.Now()
	for ctx := l.lead.Context(); ctx.Err() == nil; {
		if time.Since(since) > unreadableRetry {
			unreadable, since = map[fsm.Handle]bool{}, time.Now()
		}
		due, wait := l.dueTimers(unreadable)
		if len(due) > 0 && l.roomForTimers() {
			l.fire(due, unreadable)
			continue
		}
		select {
		case <-time.After(wait):
		case <-l.timerAdded:
		case <-ctx.Done():
		}
	}
}

// roomForTimers lets timers use half of the disk's reserve. Beyond that they wait,
// since a flood of them would leave retention no room to commit.
func (l *leader) roomForTimers() bool {
	if l.disk.left.Load() > 0 {
		return true
	}
	free, _ := l.lead.Space()
	return free > l.opts.SegmentSize+diskMargin/2
}

// dueTimers returns an entry's worth of timers, or how long to wait for the next.
func (l *leader) dueTimers(skip map[fsm.Handle]bool) (due []fsm.Timer, wait time.Duration) {
	now, size := l.now(), 0
	wait = maxTimerWait
	l.replica.View(func(s *fsm.State) {
		s.Pending.Timers.Ascend(func(t fsm.Timer) bool {
			if t.Due > now {
				wait = time.Duration(min(t.Due-now, wait.Milliseconds())) * time.Millisecond
			} else if !skip[t.Handle] {
				due, size = append(due, t), size+int(t.Place.Size)
			}
			return t.Due <= now && size < movedPerEntry
		})
	})
	return due, wait
}

func (l *leader) fire(due []fsm.Timer, unreadable map[fsm.Handle]bool) {
	records := l.replica.Records()
	size := 0
	for _, t := range due {
		size += int(t.Place.Size) + commandRoom
	}
	commands := make(fsm.Commands, 0, size)
	for _, t := range due {
		record, err := records.At(t.Place)
		if errors.Is(err, store.ErrNotFound) { // retention has moved it
			record, err = records.Pending(t.Handle)
		}
		if err != nil {
			if unreadable[t.Handle] = true; !errors.Is(err, store.ErrNotFound) {
				l.logger.Error("cannot read a delayed message", "error", err)
			}
			continue
		}
		commands = l.release(commands, &record, t.Handle, 0)
	}
	_, _ = l.lead.Do(commands) // it fails only with the leadership
}

// release adds the command that enqueues a pending record. If its topic has since
// been given fewer queues, it goes to one that is still read.
func (l *leader) release(c fsm.Commands, record *remoting.Record, h fsm.Handle, due int64) fsm.Commands {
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
		return nil, remoting.Errorf(remoting.InvalidParameter, "the recall handle is not one that this broker gave for this topic")
	}
	tooLate := remoting.Errorf(remoting.QueryNotFound, "the message has been delivered or recalled already")
	if err := s.lead.Barrier(); err != nil {
		return nil, err
	}
	records := s.replica.Records()
	// A send that was repeated, and stored once, has a handle with the time of the repeat.
	if stored, found := records.TimerAt(h.Position); found {
		h = stored
	}
	record, err := records.Pending(h)
	if errors.Is(err, store.ErrNotFound) || err == nil && record.Topic != topic {
		err = tooLate
	}
	if err != nil {
		return nil, err
	}
	results, err := s.lead.Do(fsm.Commands{}.Cancel(h))
	if err == nil && results[0].Outcome != fsm.Done {
		err = tooLate
	}
	return remoting.OK(remoting.Text("msgId", record.Properties.Get(remoting.PropertyUniqueKey))), err
}
