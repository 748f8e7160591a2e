package fsm

import (
	"slices"

	"github.com/keelmq/keelmq/message"
)

// Commit reads no record, so the leader chooses what a receive gets. These commands check that its
// choice still fits the state. Each is a GroupQueue and then varints, after a record if it has one.

// MaxDelivered is the most messages that one Deliver may name.
const MaxDelivered = 64

// Delivery names one delivery of a message to a group.
type Delivery struct {
	GroupQueue
	Offset  int64
	Receipt int32
}

func (c Commands) pop(k kind, record *message.Record, at GroupQueue, rest func(*rows)) Commands {
	c, start := c.begin(k)
	if record != nil {
		c = record.Append(c)
	}
	out := rows{b: c}
	out.putText(at.Group)
	out.putText(at.Topic)
	out.put(int64(at.Queue))
	rest(&out)
	return Commands(out.b).end(start)
}

func (r *rows) groupQueue() GroupQueue {
	return GroupQueue{Group: r.text(), Topic: r.text(), Queue: int32(r.number())}
}

func (r *rows) delivery() Delivery {
	return Delivery{GroupQueue: r.groupQueue(), Offset: r.number(), Receipt: int32(r.number())}
}

// popCommand applies those of this file's commands that have no record.
func (a *applier) popCommand(k kind, payload []byte) (result Result, err error) {
	in := &rows{b: payload}
	switch k {
	case kindAdmit:
		result.Outcome = a.admit(in)
	case kindDeliver:
		result = a.deliver(in)
	case kindHide:
		result.Outcome = a.hide(in)
	case kindAcknowledge:
		result.Outcome = a.acknowledge(in)
	}
	return result, in.err
}

// Admission moves a group's cursor in a queue.
type Admission struct {
	// QueueID tells the queue from that of an earlier topic of its name.
	QueueID  uint32
	From, To int64
	// Messages is those in between that the group wants, by offset. Only Offset and Key count.
	Messages []InFlight
}

// Admit adds the command that moves a cursor, and puts messages in flight that are due at once.
// Its outcome is Stale unless the cursor is at From, or retention has taken all before that.
func (c Commands) Admit(at GroupQueue, now int64, admission *Admission) Commands {
	return c.pop(kindAdmit, nil, at, func(out *rows) {
		out.put(now, int64(admission.QueueID), admission.From, admission.To)
		for _, m := range admission.Messages {
			out.put(m.Offset-admission.From, int64(m.Key))
		}
	})
}

func (a *applier) admit(in *rows) Outcome {
	at, now, queueID, from, to := in.groupQueue(), in.number(), uint32(in.number()), in.number(), in.number()
	q, t := a.Queue(at.Topic, at.Queue), a.popTable(at)
	if t == nil || q.ID != queueID || from != max(t.next, q.Min) || to < from || to > q.Max {
		return Stale
	}
	a.Pop.Clock = max(a.Pop.Clock, now)
	a.changeTable(at, func(t *popTable) {
		for t.next = from; len(in.b) > 0 && in.err == nil; {
			m := InFlight{Offset: from + in.number(), Key: uint64(in.number()), Until: now}
			if m.Offset < t.next || m.Offset >= to {
				in.err = errBadFrames
				return
			}
			t.add(m)
			t.next = m.Offset + 1
		}
		t.next = to
	})
	return Done
}

// Lease is the terms on which a receive gets its messages.
type Lease struct {
	Now, Until int64
	// Receipt must not be zero. Holder is InFlight.Holder.
	Receipt int32
	Holder  uint64
}

// Deliver adds the command that hides those of some messages, in ascending order, that are due. One
// that is Behind goes only together with the one before it. Result.Offset has a bit for each that went.
func (c Commands) Deliver(at GroupQueue, queueID uint32, lease Lease, offsets []int64) Commands {
	return c.pop(kindDeliver, nil, at, func(out *rows) {
		out.put(int64(queueID), lease.Now, lease.Until, int64(lease.Receipt), int64(lease.Holder))
		var last int64
		for _, offset := range offsets {
			out.put(offset - last)
			last = offset
		}
	})
}

func (a *applier) deliver(in *rows) (result Result) {
	at, queueID := in.groupQueue(), uint32(in.number())
	lease := Lease{Now: in.number(), Until: in.number(), Receipt: int32(in.number()), Holder: uint64(in.number())}
	if a.popTable(at) == nil || a.Queue(at.Topic, at.Queue).ID != queueID {
		return Result{Outcome: Stale}
	}
	a.noteHidden(lease.Now, lease.Until)
	a.changeTable(at, func(t *popTable) {
		delivered := make([]int64, 0, MaxDelivered)
		var offset int64
		for i := 0; i < MaxDelivered && len(in.b) > 0 && in.err == nil; i++ {
			offset += in.number()
			m, found := t.get(offset)
			if !found || m.Until > lease.Now {
				continue
			}
			if m.Behind {
				if earlier, _ := t.before(m.Key, offset); !slices.Contains(delivered, earlier) {
					continue
				}
			}
			t.update(offset, func(m *InFlight) {
				m.Until, m.Receipt, m.Holder, m.Attempts, m.Suspended = lease.Until, lease.Receipt, lease.Holder, m.NextAttempt(), false
			})
			delivered, result.Offset = append(delivered, offset), result.Offset|1<<i
		}
	})
	return result
}

func (a *applier) noteHidden(now, until int64) {
	a.Pop.Clock, a.Pop.HiddenUntil = max(a.Pop.Clock, now), max(a.Pop.HiddenUntil, until)
}

// standing returns a delivery's message, and Done if it has not been delivered since. It returns Unchanged
// if the group is done with the message, and otherwise Stale.
func (s *replicaState) standing(d Delivery) (m InFlight, _ Outcome) {
	t := s.popTable(d.GroupQueue)
	if t == nil {
		if offset, stored := s.groupOrNone(d.Group).storedOffset(d.Topic, d.Queue); stored && d.Offset < offset {
			return m, Unchanged
		}
		return m, Stale
	}
	m, found := t.get(d.Offset)
	switch {
	case found && m.Receipt == d.Receipt:
		return m, Done
	case !found && d.Offset < t.next:
		return m, Unchanged
	}
	return m, Stale
}

// Hiding is a change of a delivery's invisible time.
type Hiding struct {
	Now, Until int64
	// Holder, unless zero, makes the change Stale if the message is no longer renewed for that consumer.
	Holder uint64
	// Renew lets the message stay with its holder, and Suspend sets InFlight.Suspended.
	Renew, Suspend bool
}

// Hide adds the command that changes when a delivered message is due. Its outcomes are those of Acknowledge.
func (c Commands) Hide(d Delivery, h Hiding) Commands {
	return c.pop(kindHide, nil, d.GroupQueue, func(out *rows) {
		out.put(d.Offset, int64(d.Receipt), h.Now, h.Until, int64(h.Holder))
		out.putFlag(h.Renew)
		out.putFlag(h.Suspend)
	})
}

func (a *applier) hide(in *rows) Outcome {
	d := in.delivery()
	h := Hiding{Now: in.number(), Until: in.number(), Holder: uint64(in.number()), Renew: in.number() != 0, Suspend: in.number() != 0}
	m, outcome := a.standing(d)
	if outcome != Done {
		return outcome
	}
	if h.Holder != 0 && h.Holder != m.Holder {
		return Stale
	}
	a.noteHidden(h.Now, h.Until)
	a.changeTable(d.GroupQueue, func(t *popTable) {
		t.update(d.Offset, func(m *InFlight) {
			m.Until, m.Suspended = h.Until, h.Suspend
			if !h.Renew {
				m.Holder = 0
			}
		})
	})
	if h.Until < m.Until {
		a.wakeReceivers(d.GroupQueue)
	}
	return Done
}

// Acknowledge adds the command that ends a message's flight. Its outcome is Unchanged if that has
// ended already, and Stale if the message has been delivered since, or is yet to be.
func (c Commands) Acknowledge(d Delivery) Commands {
	return c.pop(kindAcknowledge, nil, d.GroupQueue, func(out *rows) { out.put(d.Offset, int64(d.Receipt)) })
}

func (a *applier) acknowledge(in *rows) Outcome {
	d := in.delivery()
	_, outcome := a.standing(d)
	if outcome == Done {
		a.endFlight(d)
	}
	return outcome
}

func (a *applier) endFlight(d Delivery) {
	a.changeTable(d.GroupQueue, func(t *popTable) {
		if unblocked := t.remove(d.Offset); unblocked {
			a.wakeReceivers(d.GroupQueue)
		}
	})
}

// DeadLetter adds an Acknowledge that, if it is Done, also appends a record. Unless dueBy is
// zero, it is Stale for a message that is hidden for longer.
func (c Commands) DeadLetter(record *message.Record, d Delivery, dueBy int64) Commands {
	return c.pop(kindDeadLetter, record, d.GroupQueue, func(out *rows) { out.put(d.Offset, int64(d.Receipt), dueBy) })
}

func (a *applier) deadLetter(record *message.Record, q *Queue, location Location, payload []byte) (Result, error) {
	in := &rows{b: payload}
	d, dueBy := in.delivery(), in.number()
	m, outcome := a.standing(d)
	if outcome == Done && dueBy != 0 && m.Until > dueBy {
		outcome = Stale
	}
	if outcome != Done || in.err != nil {
		return Result{Outcome: outcome}, in.err
	}
	a.endFlight(d)
	return a.enqueue(record, q, location), nil
}

// Keep adds the command that stores a copy of a message in flight, whose segment retention is about
// to drop. The copy is in no queue. Later deliveries read it in place of the original.
func (c Commands) Keep(record *message.Record, d Delivery) Commands {
	return c.pop(kindKeep, record, d.GroupQueue, func(out *rows) { out.put(d.Offset, int64(d.Receipt)) })
}

func (a *applier) keep(location Location, payload []byte) (Result, error) {
	in := &rows{b: payload}
	d := in.delivery()
	_, outcome := a.standing(d)
	if outcome == Done {
		a.changeTable(d.GroupQueue, func(t *popTable) { t.keep(d.Offset, location) })
	}
	return Result{Outcome: outcome, Position: location.Position}, in.err
}
