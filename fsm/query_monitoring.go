package fsm

import (
	"cmp"
	"slices"
)

// TopicFigures is a topic in numbers.
type TopicFigures struct {
	Name string
	// Queues is how many are read or written, and Messages what those hold.
	Queues   int32
	Messages int64
	// EverStored counts the messages that any of its queues has ever had.
	EverStored int64
}

// TopicFigures returns those of every topic, in no order.
func (r *Replica) TopicFigures() []TopicFigures {
	r.mu.RLock()
	defer r.mu.RUnlock()
	all := make([]TopicFigures, 0, len(r.state.Topics))
	for name, topic := range r.state.Topics {
		figures := TopicFigures{Name: name, Queues: max(topic.Config.ReadQueues, topic.Config.WriteQueues)}
		for id, q := range topic.Queues {
			figures.EverStored += q.Max
			if id < int(figures.Queues) {
				figures.Messages += q.Max - q.Min
			}
		}
		all = append(all, figures)
	}
	return all
}

// QueueRange is the offsets from Min up to, but not including, Max.
type QueueRange struct{ Min, Max int64 }

// QueueRanges returns the range of each of a topic's queues in use, by ID.
func (r *Replica) QueueRanges(name string) (ranges []QueueRange) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if topic := r.state.Topics[name]; topic != nil {
		for _, q := range topic.Queues[:topic.inUse()] {
			ranges = append(ranges, QueueRange{q.Min, q.Max})
		}
	}
	return ranges
}

// Totals is the whole state in numbers.
type Totals struct {
	Queues, Timers, Transactions int
	// NextDue is when the most urgent timer is due, and Oldest when the oldest retained
	// message was stored. Both are in epoch ms, and zero if there is none.
	NextDue, Oldest int64
	// FirstPosition is where the retained log begins.
	FirstPosition int64
}

// Totals returns them.
func (r *Replica) Totals() Totals {
	r.mu.RLock()
	defer r.mu.RUnlock()
	s := r.state
	oldest := s.Open.Oldest
	for _, segment := range slices.Backward(s.Sealed) {
		oldest = cmp.Or(segment.Oldest, oldest)
	}
	return Totals{
		Queues: s.Queues, Timers: s.Pending.Total().Timers, Transactions: s.Pending.Total().Halves,
		NextDue: s.Pending.NextDue(), Oldest: oldest, FirstPosition: s.SegmentAfter(-1).Position,
	}
}

// GroupReads reports whether a group subscribes to a topic or has offsets in it.
func (r *Replica) GroupReads(group, topic string) bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	g := r.state.Groups[group]
	if g == nil {
		return false
	}
	_, subscribed := g.Subscription(topic, "")
	return subscribed || len(g.Offsets[topic]) > 0
}
