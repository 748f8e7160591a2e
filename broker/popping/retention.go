package popping

import (
	"errors"
	"time"

	"github.com/keelmq/keelmq/broker/pending"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/store"
)

// minAbandoned is how long a message that is due is kept for its group, however short the retention.
const minAbandoned = time.Hour

// CarryForward prepares for a Retain that drops the log before a position. Of the messages in flight
// there it keeps a copy, unless they were never delivered, or have been due for a whole retention
// period, or do not fit on the disk. Those expire like any other.
func (p *Popping) CarryForward(retain fsm.Retain, position int64) error {
	if p.replica.PopTotals().Clock == 0 {
		return nil
	}
	if len(retain.Minimums) > 0 {
		if err := p.lead.Change(fsm.ExpireOffsets{Minimums: retain.Minimums}); err != nil {
			return err
		}
	}
	// A delivery that overtakes a message's command makes that stale, so it takes another round.
	for {
		found, err := p.carry(position)
		if message.IsRefusal(err) {
			p.opts.Logger.Warn("retention cannot keep the messages in flight, so they expire", "reason", err)
			return nil // receives forget them
		}
		if !found || err != nil {
			return err
		}
	}
}

func (p *Popping) carry(position int64) (found bool, err error) {
	entry := p.opts.Pending.Writer()
	abandoned := p.now() - max(p.opts.Retention, minAbandoned).Milliseconds()
	for flight := range p.replica.Flights() {
		for m := range flight.All {
			if m.Offset >= flight.Min {
				break
			}
			if kept := flight.Copy(m.Offset); kept.Size > 0 && kept.Position >= position {
				continue
			}
			commands, err := p.keepOrDrop(entry.Commands, flight.GroupQueue, m, m.Receipt != 0 && m.Until > abandoned)
			if err == nil {
				found, err = true, entry.Add(commands)
			}
			if err != nil {
				return found, err
			}
		}
	}
	return found, entry.Flush()
}

func (p *Popping) keepOrDrop(commands fsm.Commands, at fsm.GroupQueue, m fsm.InFlight, wanted bool) (fsm.Commands, error) {
	if wanted {
		record, err := p.read(at, m.Offset)
		switch {
		case err == nil:
			return commands.Keep(&record, at.Delivery(m)), nil
		case pending.IsDamage(err):
			p.complain("a message in flight is damaged, so it expires", at, err)
		case !errors.Is(err, store.ErrNotFound):
			return commands, err
		}
	}
	p.opts.Traffic.Pulling(at.Topic, at.Group, at.Queue, "").AddMissed(1)
	return commands.Acknowledge(at.Delivery(m)), nil
}

// RetryKept moves the messages that retention has kept for a group in a queue to its
// retry topic. They are no longer in the queue, so a group that pulls would not get them.
func (p *Popping) RetryKept(at fsm.GroupQueue) error {
	entry := p.opts.Pending.Writer()
	for flight := range p.replica.Flights() {
		for m := range flight.All {
			if flight.GroupQueue != at || m.Offset >= flight.Min {
				break
			}
			record, err := p.read(at, m.Offset)
			if errors.Is(err, store.ErrNotFound) || pending.IsDamage(err) {
				continue // it expires like any other
			}
			if err == nil {
				err = p.opts.Producing.MakeRetry(at.Group, &record)
			}
			if err == nil {
				err = entry.Add(entry.Commands.DeadLetter(&record, at.Delivery(m), 0))
			}
			if err != nil {
				return err
			}
		}
	}
	return entry.Flush()
}
