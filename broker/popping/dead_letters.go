package popping

import (
	"errors"
	"time"

	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/pending"
	"github.com/keelmq/keelmq/broker/topics"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/raftlog"
	"github.com/keelmq/keelmq/store"
)

const (
	// sweptAtOnce is how many of a queue's due messages one look for dead letters covers. Receives take the others out of the way.
	sweptAtOnce = 256
	// deadLetterPause is how long a message stays in flight when it cannot be stored as a dead letter.
	deadLetterPause = 10 * time.Second
)

// DeadLetter acknowledges a message, and stores it as a dead letter of its group. A handle that is repeated succeeds.
func (p *Popping) DeadLetter(who access.Principal, group, topic string, handle Handle) error {
	d := handle.delivery(group, topic)
	if err := mayUseHandles(who, group, topic); err != nil {
		return err
	}
	if err := who.MayRead(d.Topic); err != nil {
		return err
	}
	var commands fsm.Commands
	m, outcome := p.standing(d)
	if outcome == fsm.Done {
		var err error
		if commands, err = p.appendDeadLetter(nil, who, d.GroupQueue, m, 0); err != nil {
			return err
		}
	}
	results, err := p.lead.Do(commands)
	if len(results) > 0 {
		outcome = results[len(results)-1].Outcome
	}
	switch {
	case err != nil:
		return raftlog.Repeatable(err)
	case outcome == fsm.Stale:
		return ErrStaleHandle
	case outcome == fsm.NoQueue:
		return topics.NoQueue(message.DeadLetterPrefix+group, 0)
	}
	return nil
}

func (p *Popping) appendDeadLetter(commands fsm.Commands, who access.Principal, at fsm.GroupQueue, m fsm.InFlight, dueBy int64) (fsm.Commands, error) {
	record, err := p.read(at, m.Offset)
	if errors.Is(err, store.ErrNotFound) {
		return commands.Acknowledge(at.Delivery(m)), nil
	}
	if err != nil {
		return commands, err
	}
	create, err := p.opts.Producing.MakeDeadLetter(who, at.Group, &record, int32(m.Attempts))
	if err != nil {
		return commands, err
	}
	return append(commands, create...).DeadLetter(&record, at.Delivery(m), dueBy), nil
}

// read returns a message in flight. store.ErrNotFound means that retention has taken it.
func (p *Popping) read(at fsm.GroupQueue, offset int64) (record message.Record, err error) {
	for range 2 { // retention may make its copy, and drop the original, between the two steps
		var location fsm.Location
		err = p.replica.Log().ReadWhole(func() (err error) {
			location, err = p.replica.Locate(at, offset)
			return err
		})
		if err == nil {
			record, err = p.replica.Records().At(location)
		}
		if !errors.Is(err, store.ErrNotFound) {
			break
		}
	}
	return record, err
}

func (p *Popping) watchLastAttempts(picks []pick, limit int64) {
	for _, pick := range picks {
		if int64(pick.attempt) >= limit {
			p.lastAttempts.Store(pick.GroupQueue, nil)
		}
	}
}

// sweepDeadLetters moves the messages whose last attempt is over, whether or not anybody receives.
func (p *Popping) sweepDeadLetters() {
	for key := range p.lastAttempts.Range {
		at := key.(fsm.GroupQueue)
		p.lastAttempts.Delete(at) // first, so that no receive's note is lost
		for more := true; more; {
			more = p.sweepQueue(at)
		}
	}
}

// sweepQueue reports whether it has moved any message.
func (p *Popping) sweepQueue(at fsm.GroupQueue) (moved bool) {
	settings, now, seen := p.opts.Groups.Settings(at.Group), p.now(), 0
	var dead []fsm.InFlight
	next := p.replica.EachDue(at, now, func(m fsm.InFlight) bool {
		if exhausted(&m, attemptLimit(&settings)) {
			dead = append(dead, m)
		}
		seen++
		return seen < sweptAtOnce
	})
	if seen > 0 || next != fsm.Never {
		p.lastAttempts.Store(at, nil)
	}
	var commands fsm.Commands
	var failed []fsm.InFlight
	var failure error
	for i, m := range dead {
		var err error
		if commands, err = p.appendDeadLetter(commands, p.opts.System, at, m, now); err != nil {
			failed, failure = append(failed, m), err
		}
		if len(commands) >= pending.BytesPerEntry {
			dead = dead[:i+1]
			break
		}
	}
	if len(commands) > 0 {
		results, err := p.lead.Do(commands)
		if moved = err == nil && results[len(results)-1].Outcome == fsm.Done; message.IsRefusal(err) {
			failed, failure = dead, err
		}
	}
	if failure != nil {
		p.complain("cannot store a dead letter, so its message stays in flight", at, failure)
		p.postpone(at, failed)
	}
	return moved
}

// postpone takes messages out of the way of those that are due after them.
func (p *Popping) postpone(at fsm.GroupQueue, messages []fsm.InFlight) {
	var commands fsm.Commands
	now := p.now()
	for _, m := range messages {
		commands = commands.Hide(at.Delivery(m), fsm.Hiding{Now: now, Until: after(now, deadLetterPause)})
	}
	_, _ = p.lead.Do(commands) // otherwise the next sweep meets them again
}
