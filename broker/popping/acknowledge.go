package popping

import (
	"cmp"
	"time"

	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/topics"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/raftlog"
)

// MaxHandles is the most that one Acknowledge takes.
const MaxHandles = 4096

// ErrTooManyHandles refuses more.
var ErrTooManyHandles = message.Errorf(message.Invalid, "one request acknowledges at most %d messages", MaxHandles)

func mayUseHandles(who access.Principal, group, topic string) error {
	return cmp.Or(who.MayConsume(group, topic), message.CheckGroup(group), message.CheckTopic(topic))
}

// standing is fsm.Replica.Standing for a delivery that a client names.
func (p *Popping) standing(d fsm.Delivery) (fsm.InFlight, fsm.Outcome) {
	if d.Receipt < firstReceipt || d.Offset < 0 {
		return fsm.InFlight{}, fsm.Stale
	}
	return p.replica.Standing(d)
}

// Acknowledge ends the flight of some messages. Unless it returns an error, it calls done once, which must not
// block: with nil or ErrStaleHandle for each handle, or with an error for all. A handle that is repeated succeeds.
func (p *Popping) Acknowledge(who access.Principal, group, topic string, handles []Handle, done func(each []error, err error)) error {
	if err := mayUseHandles(who, group, topic); err != nil {
		return err
	}
	if len(handles) > MaxHandles {
		return ErrTooManyHandles
	}
	// Those that would change nothing are not logged. They still wait for proof that this node leads.
	outcomes, commands := make([]fsm.Outcome, len(handles)), make(fsm.Commands, 0, len(handles)*(32+len(group)+len(topic)))
	for i, handle := range handles {
		d := handle.delivery(group, topic)
		if _, outcomes[i] = p.standing(d); outcomes[i] == fsm.Done {
			commands = commands.Acknowledge(d)
		}
	}
	p.submitIn(topics.Lane(topic, AllQueues), commands, func(results []fsm.Result, err error) {
		if err != nil {
			done(nil, raftlog.Repeatable(err))
			return
		}
		each := make([]error, len(outcomes))
		for i, outcome := range outcomes {
			if outcome == fsm.Done {
				outcome, results = results[0].Outcome, results[1:]
			}
			if outcome == fsm.Stale {
				each[i] = ErrStaleHandle
			}
		}
		done(each, nil)
	})
	return nil
}

// ChangeInvisible hides a message for a time from now on, and ends its renewal. With suspend, its next delivery
// does not count as an attempt. Unless it returns an error, it calls done once, which must not block.
func (p *Popping) ChangeInvisible(who access.Principal, group, topic string, handle Handle, invisible time.Duration, suspend bool, done func(error)) error {
	if err := mayUseHandles(who, group, topic); err != nil {
		return err
	}
	if invisible < 0 || invisible > message.MaxInvisibleTime {
		return ErrInvisibleTime
	}
	var commands fsm.Commands
	d, now := handle.delivery(group, topic), p.now()
	if _, outcome := p.standing(d); outcome == fsm.Done {
		commands = commands.Hide(d, fsm.Hiding{Now: now, Until: after(now, invisible), Suspend: suspend})
	}
	p.submitIn(topics.Lane(topic, AllQueues), commands, func(results []fsm.Result, err error) {
		if err == nil && (len(results) == 0 || results[0].Outcome != fsm.Done) {
			err = ErrStaleHandle
		}
		done(raftlog.Repeatable(err))
	})
	return nil
}
