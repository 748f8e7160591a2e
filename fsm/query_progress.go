package fsm

import (
	"errors"
	"maps"
	"slices"

	"github.com/keelmq/keelmq/store"
)

// The queries here take the state's lock for one group and one topic at a time, so a
// commit never waits for a walk through all offsets.

// QueueProgress is how far a group has come in a queue.
type QueueProgress struct {
	Topic string
	Queue int32
	// Committed is the next offset that the group will read, and End the next to be stored.
	// With no offset stored, all that the queue holds is ahead of the group.
	Committed, End int64
	// Lag leaves out what has expired, and what POP consumers have acknowledged.
	Lag int64
	// Next is the first offset that no POP consumer has looked at, or else Committed.
	// InFlight counts the messages before it that are not acknowledged.
	Next, InFlight int64
	// Min is the queue's first offset.
	Min int64
	// Resetting means that the queue's consumer has yet to follow a reset.
	Resetting bool
	// Hidden means that the topic has too few read queues for consumers to see this one.
	Hidden bool
}

// Waiting returns the offset of the oldest message that waits, if Lag is not zero.
func (p QueueProgress) Waiting() int64 { return min(max(p.Committed, p.Min), p.End) }

// GroupTopics returns the sorted topics in which the broker keeps a group's progress: those
// with offsets, and those that members share out. Broadcast consumers keep their own.
func (r *Replica) GroupTopics(group string) []string {
	topics := []string{}
	r.mu.RLock()
	if g := r.state.Groups[group]; g != nil {
		topics = slices.AppendSeq(topics, maps.Keys(g.Offsets))
		for _, member := range g.Members {
			for _, sub := range member.Consumer.Subscriptions {
				if member.Consumer.MessageModel != Broadcasting && r.state.Topics[sub.Topic] != nil {
					topics = append(topics, sub.Topic)
				}
			}
		}
	}
	r.mu.RUnlock()
	slices.Sort(topics)
	return slices.Compact(topics)
}

// GroupProgress returns a group's progress in each queue of some topics, or with none named of all of its own.
func (r *Replica) GroupProgress(group string, topics ...string) (all []QueueProgress) {
	if len(topics) == 0 {
		topics = r.GroupTopics(group)
	}
	for _, topic := range topics {
		r.eachProgress(group, topic, func(p QueueProgress) { all = append(all, p) })
	}
	return all
}

// eachProgress calls visit, which must be quick, for each of a topic's queues in use.
func (r *Replica) eachProgress(group, name string, visit func(QueueProgress)) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	topic, g := r.state.Topics[name], r.state.Groups[group]
	if topic == nil {
		return
	}
	if g == nil {
		g = &Group{}
	}
	offsets, resets, tables, readable := g.Offsets[name], g.Resets[name], g.Popped[name], topic.Readable()
	for id := range topic.inUse() {
		q := topic.Queues[id]
		offset, stored := offsets[id]
		if !stored {
			offset = q.Min
		}
		p := QueueProgress{
			Topic: name, Queue: id, Committed: offset, Next: offset, Min: q.Min, End: q.Max,
			Resetting: resets != nil && resets[id] != 0, Hidden: id >= readable,
		}
		if t := tables[id]; t != nil {
			p.Next, p.InFlight = t.next, t.inFlight
		}
		p.Lag = max(q.Max-max(p.Next, q.Min), 0) + p.InFlight
		visit(p)
	}
}

// Backlog is a group's progress in a topic, summed over its queues.
type Backlog struct {
	// HiddenLag is the part of Lag that is in hidden queues.
	Lag, HiddenLag int64
	// Expired counts the messages that retention took unread, and that the group has yet to skip.
	Expired int64
	// InFlight is the part of Lag that POP consumers have not acknowledged.
	InFlight int64
}

func (b *Backlog) add(p QueueProgress) {
	b.Lag += p.Lag
	b.Expired += max(p.Min-p.Next, 0)
	b.InFlight += p.InFlight
	if p.Hidden {
		b.HiddenLag += p.Lag
	}
}

// Backlog returns a group's backlog in a topic.
func (r *Replica) Backlog(group, topic string) (b Backlog) {
	r.eachProgress(group, topic, b.add)
	return b
}

// StoreTime returns when the message at a queue's offset was stored, or zero if there is none.
func (rs *Records) StoreTime(topic string, queue int32, offset int64) (int64, error) {
	record, err := rs.InQueue(topic, queue, offset)
	if errors.Is(err, store.ErrNotFound) || errors.Is(err, ErrNoQueue) {
		return 0, nil
	}
	return record.StoreTime, err
}
