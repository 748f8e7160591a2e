package remotingfront

import (
	"strings"
	"time"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/housekeeping"
	"github.com/keelmq/keelmq/message"
)

const (
	// maxPendingMemory lets one topic have 10 million timers. More would make a checkpoint slow to load.
	maxPendingMemory = 2 * 10_000_000 * fsm.TimerMemory
	tidyInterval     = 100 * time.Millisecond
	// adoptedAtOnce bounds how long an AdoptPending holds Commit.
	adoptedAtOnce = 4096
)

// limitPending has the group plan with this leader's memory. It does not wait.
func (l *leader) limitPending() {
	want, same := min(l.room.memory/8, maxPendingMemory), false
	l.replica.View(func(s *fsm.State) { same = s.Pending.Limit() == want })
	if !same {
		l.lead.Go(fsm.Encode(fsm.LimitPending{Memory: want}), func([]fsm.Result, error) {}) // tidyPending tries again
	}
}

// checkPendingRoom saves the log a record that Commit would refuse.
func (b *Broker) checkPendingRoom(topic string) error {
	hasRoom := true
	b.replica.View(func(s *fsm.State) { hasRoom = s.HasRoomForPending(topic) })
	if !hasRoom {
		return noPendingRoom(topic)
	}
	return nil
}

func noPendingRoom(topic string) error {
	if group, isRetry := strings.CutPrefix(topic, message.RetryTopicPrefix); isRetry {
		return message.Errorf(message.Unavailable,
			"group %s is at its limit of pending retries: nothing was stored. `keelmq pending --group %[1]s` lists them", group)
	}
	return message.Errorf(message.Unavailable,
		"topic %s is at its limit of pending delayed and transactional messages: nothing was stored. `keelmq pending --topic %[1]s` lists them", topic)
}

// tidyPending frees the records of deleted topics.
func (l *leader) tidyPending() {
	housekeeping.Every(l.lead.Context(), tidyInterval, func() {
		if l.lead.Context().Err() == nil {
			l.limitPending()
			_ = l.sweepPending() // the next turn tries again
		}
	})
}

func (l *leader) sweepPending() error {
	needed := false
	l.replica.View(func(s *fsm.State) { needed = s.Pending.NeedsSweep() })
	for from := int64(0); needed; {
		sweep, due := l.replica.Pending().NextSweep(from)
		if !due {
			break
		}
		if err := l.lead.Change(sweep); err != nil {
			return err
		}
		from = sweep.From
	}
	return nil
}

// adoptPending tells the state the topics of the records that were stored in format 1.
func (l *leader) adoptPending() {
	for pause := tidyInterval; ; pause = min(2*pause, time.Minute) {
		var left fsm.Usage
		l.replica.View(func(s *fsm.State) { left = s.Pending.Owner(0).Usage })
		if left.Memory == 0 {
			return
		}
		_ = l.adoptOnce() // what is left is tried again
		select {
		case <-time.After(pause):
		case <-l.lead.Context().Done():
			return
		}
	}
}

func (l *leader) adoptOnce() (err error) {
	pending, records := l.replica.Pending(), l.replica.Records()
	byTopic, count := map[string][]fsm.Handle{}, 0
	flush := func() error {
		var changes []fsm.Change
		for topic, handles := range byTopic {
			changes = append(changes, fsm.Adopt(topic, handles))
		}
		clear(byTopic)
		count = 0
		if changes == nil {
			return nil
		}
		return l.lead.Change(changes...)
	}
	adopt := func(h fsm.Handle) bool {
		if record, _, gone := l.inspectPending(records, h); gone == nil && record.Topic != "" {
			topic := strings.Clone(record.Topic)
			byTopic[topic], count = append(byTopic[topic], h), count+1
		}
		if count == adoptedAtOnce {
			err = flush()
		}
		return err == nil
	}
	pending.Halves(-1, func(h fsm.Half, _ *fsm.Owner) bool { return h.Owner != 0 || adopt(h.Handle) })
	if err == nil {
		pending.Timers(fsm.Handle{}, func(t fsm.Timer) bool { return adopt(t.Handle) })
	}
	if err != nil {
		return err
	}
	return flush()
}
