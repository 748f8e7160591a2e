package timers

import (
	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
)

// Recall withdraws a timer of a topic that is not yet due, and returns its message's ID.
func (t *Timers) Recall(who access.Principal, topic string, h fsm.Handle) (id string, err error) {
	if err := who.MaySend(topic); err != nil {
		return "", err
	}
	if err := t.lead.Barrier(); err != nil {
		return "", err
	}
	records := t.replica.Records()
	// A send that was repeated, and stored once, has a handle with the time of the repeat.
	if stored, found := records.TimerAt(h.Position); found {
		h = stored
	}
	h.Owner = t.replica.PendingOwner(topic)
	record, _, err := t.pending.Inspect(records, h)
	if err != nil || record.Topic != topic {
		return "", errTooLate
	}
	results, err := t.lead.Do(fsm.Commands{}.Cancel(h))
	if err == nil && results[0].Outcome != fsm.Done {
		err = errTooLate
	}
	return record.Properties.Get(message.PropertyUniqueKey), err
}

var errTooLate = message.Errorf(message.NotFound, "the message has been delivered or recalled already")
