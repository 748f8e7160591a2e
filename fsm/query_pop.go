package fsm

import (
	"iter"
	"math"
)

// PopTotals returns the totals of all groups.
func (r *Replica) PopTotals() PopTotals {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.state.Pop
}

// PopTerms is all that decides what a group may receive from a topic.
type PopTerms struct {
	Group GroupStatus
	// Topic is the zero value if it does not exist. Created is for StartPop.
	Topic   TopicSettings
	Created uint64
	// Queues has those that can be read.
	Queues []PopQueue
	// Changed is closed when the topic grows or goes, or a message in flight may be due earlier.
	Changed <-chan struct{}
}

// PopQueue is where a group stands in a queue.
type PopQueue struct {
	// ID is the queue's in the whole state.
	ID       uint32
	Min, Max int64
	// Started says that the group has a cursor, at Next, and no reset to follow.
	Started bool
	Next    int64
	// Due is when its next message in flight may be delivered, or Never.
	Due int64
	// Undelivered counts the messages in flight that wait for their first delivery.
	Undelivered int64
}

// PopTerms fills in terms, and reuses its Queues.
func (r *Replica) PopTerms(group, name string, terms *PopTerms) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	g, topic := r.state.groupOrNone(group), r.state.Topics[name]
	*terms = PopTerms{Group: g.status(group), Queues: terms.Queues[:0], Changed: r.Changed()}
	if topic == nil {
		return
	}
	terms.Topic = topic.Config
	tables, resets := g.Popped[name], g.Resets[name]
	for id := range topic.Readable() {
		q := topic.Queues[id]
		if id == 0 {
			terms.Created, terms.Changed = q.Created, q.topicWake.changed()
		}
		stand := PopQueue{ID: q.ID, Min: q.Min, Max: q.Max, Due: Never}
		if t := tables[id]; t != nil {
			stand.Started, stand.Next, stand.Due, stand.Undelivered = resets[id] == 0, t.next, t.earliest(), t.undelivered
		}
		terms.Queues = append(terms.Queues, stand)
	}
}

// maxDueVisited bounds the time for which EachDue holds the lock.
const maxDueVisited = 8192

// EachDue calls visit, until it returns false, with the messages that a group could be given at
// a time, roughly those first that have been due longest. It leaves out those that are Behind,
// and may stop early. It returns when the next of the others is due. visit must not call the replica.
func (r *Replica) EachDue(at GroupQueue, now int64, visit func(InFlight) bool) (next int64) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	next = Never
	t, visited := r.state.popTable(at), 0
	if t == nil {
		return next
	}
	t.due.Ascend(func(item runByTime) bool {
		if item.due > now {
			next = min(next, item.due)
			return false
		}
		run := t.runAt(item.floor)
		for _, m := range run.messages {
			switch {
			case m.Behind:
			case m.Until > now:
				next = min(next, m.Until)
			case !visit(m):
				return false
			}
		}
		visited += thinPopRun + len(run.messages)/2
		return visited < maxDueVisited
	})
	return next
}

// Follower returns the message in flight that is directly behind another.
func (r *Replica) Follower(at GroupQueue, m InFlight) (follower InFlight, found bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if t := r.state.popTable(at); t != nil {
		if offset, found := t.after(m.Key, m.Offset); found {
			return t.get(offset)
		}
	}
	return follower, false
}

// LastWithKey returns the offset of the last message in flight that has a key.
func (r *Replica) LastWithKey(at GroupQueue, key uint64) (offset int64, found bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if t := r.state.popTable(at); t != nil {
		return t.before(key, math.MaxInt64)
	}
	return 0, false
}

// Standing returns the outcome that a delivery's Acknowledge would have now and, if that is Done, its message.
func (r *Replica) Standing(d Delivery) (InFlight, Outcome) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.state.standing(d)
}

// Acknowledged reports whether a group is done with a message that lies beyond its offset.
func (r *Replica) Acknowledged(at GroupQueue, offset int64) bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	t := r.state.popTable(at)
	if t == nil || offset >= t.next || offset < r.state.Groups[at.Group].Offsets[at.Topic][at.Queue] {
		return false
	}
	_, inFlight := t.get(offset)
	return !inFlight
}

// AwaitsAcknowledgement reports whether a message in flight has been delivered, and was not given back.
func (r *Replica) AwaitsAcknowledgement(at GroupQueue, offset int64) bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	t := r.state.popTable(at)
	if t == nil {
		return false
	}
	m, inFlight := t.get(offset)
	return inFlight && m.Receipt != 0 && !m.Suspended
}

// PopUsage is what a group has in flight.
type PopUsage struct {
	// Cursors counts the queues in which it has one.
	Cursors int64
	// Undelivered is the part of InFlight that waits for its first delivery, behind others of its message group.
	InFlight, Undelivered int64
}

// PopUsage returns a group's usage in a topic or, if that is empty, in all.
func (r *Replica) PopUsage(group, topic string) (usage PopUsage) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	popped := r.state.groupOrNone(group).Popped
	if topic != "" {
		usage.add(popped[topic])
		return usage
	}
	for _, tables := range popped {
		usage.add(tables)
	}
	return usage
}

func (u *PopUsage) add(tables map[int32]*popTable) {
	for _, t := range tables {
		u.Cursors, u.InFlight, u.Undelivered = u.Cursors+1, u.InFlight+t.inFlight, u.Undelivered+t.undelivered
	}
}

// ConsumeMode returns a group's mode in a topic.
func (r *Replica) ConsumeMode(group, topic string) ConsumeMode {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.state.groupOrNone(group).Modes[topic]
}

// Flight is one group's messages in flight in one queue, as of a snapshot.
type Flight struct {
	GroupQueue
	// Min is the queue's first offset.
	Min   int64
	table *popTable
}

// Flights yields those that have any message, in no order.
func (r *Replica) Flights() iter.Seq[Flight] {
	s := r.snapshot()
	return func(yield func(Flight) bool) {
		for group, g := range s.Groups {
			for topic, tables := range g.Popped {
				for id, t := range tables {
					if t.inFlight > 0 && !yield(Flight{GroupQueue{group, topic, id}, s.Queue(topic, id).Min, t}) {
						return
					}
				}
			}
		}
	}
}

// All yields the messages by offset.
func (f Flight) All(yield func(InFlight) bool) { f.table.all(yield) }

// Copy returns where a message's copy lies, or the zero value.
func (f Flight) Copy(offset int64) Location { return f.table.copyOf(offset) }

// Delivery returns a message's latest.
func (at GroupQueue) Delivery(m InFlight) Delivery {
	return Delivery{GroupQueue: at, Offset: m.Offset, Receipt: m.Receipt}
}
