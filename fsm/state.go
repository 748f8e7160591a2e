package fsm

import (
	"cmp"
	"sync/atomic"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/store"
)

// replicaState is everything that the committed log amounts to. Its JSON form is part
// of the checkpoint format.
type replicaState struct {
	// Index and Term are those of the last entry applied.
	Index uint64 `json:"index"`
	Term  uint64 `json:"term"`
	// Time is that of the last entry with commands, in epoch ms.
	Time int64 `json:"time"`
	// ServingTime is the clock on which ages are measured: see Commands.Elapse.
	ServingTime int64 `json:"servingTime,omitempty"`
	// Level is the highest level of commands that the log may have, or zero for the first.
	Level int `json:"level,omitempty"`

	// Configuration is Raft's membership, in Raft's encoding.
	Configuration      []byte `json:"configuration"`
	ConfigurationIndex uint64 `json:"configurationIndex"`

	// Sealed lists the full segments that retention has not taken, oldest first.
	Sealed []Segment `json:"sealed"`
	// Open is the segment being filled.
	Open Segment `json:"open"`
	// Holdings is who has written most of the retained log, in the order of their holders.
	Holdings []holding `json:"holdings,omitempty"`

	Topics map[string]*Topic `json:"topics"`
	// TopicsVersion changes with every change of Topics.
	TopicsVersion Version `json:"topicsVersion"`
	// Queues counts those of all topics.
	Queues int `json:"queues"`
	// QueuesMade numbers the queues, so that a topic made anew shares nothing
	// with a deleted one of its name.
	QueuesMade  uint32      `json:"queuesMade"`
	Restoration Restoration `json:"restoration,omitzero"`

	Groups    map[string]*Group `json:"groups"`
	Accounts  *acl.Table        `json:"accounts,omitempty"`
	Routes    Routes            `json:"routes"`
	Producers producers         `json:"producers"`
	Pop       PopTotals         `json:"pop,omitzero"`
	Pending   Pending           `json:"-"` // too large for JSON: it follows it

	// generation counts the snapshots. A topic or a group of an earlier one is shared with a snapshot.
	generation uint64
}

// Segment is what retention needs to know of a segment.
type Segment struct {
	First    uint64 `json:"first"`
	Position int64  `json:"position"`
	// Oldest and Newest are the wall times of its messages, or zero if it has none.
	Oldest int64 `json:"oldest"`
	Newest int64 `json:"newest"`
	// Begun and Ended are the serving times of its first and its last message, or zero.
	Begun int64 `json:"begun,omitempty"`
	Ended int64 `json:"ended,omitempty"`
	// Pruned says that the checkpoint after it is no longer kept.
	Pruned bool `json:"pruned,omitempty"`
}

func (s Segment) stored() store.Segment { return store.Segment{First: s.First, Position: s.Position} }

// Topic is a topic's settings and queues.
type Topic struct {
	Config TopicSettings `json:"config"`
	// Queues never shrinks: lowering the counts in Config only hides queues.
	Queues []*Queue `json:"queues"`

	generation uint64
}

// Queue holds the offsets from Min up to, but not including, Max.
type Queue struct {
	ID  uint32 `json:"id"`
	Min int64  `json:"min"`
	Max int64  `json:"max"`
	// Created is the index of the entry that made the queue.
	Created uint64 `json:"created"`

	wake signal
	// topicWake is shared by all queues of the topic.
	topicWake *signal
}

func newState() *replicaState {
	return &replicaState{
		Open:    Segment{First: 1},
		Topics:  map[string]*Topic{},
		Groups:  map[string]*Group{},
		Routes:  newRoutes(),
		Pending: newPending(),
	}
}

// Queue returns a topic's queue, or nil.
func (s *replicaState) Queue(topic string, id int32) *Queue { return s.Topics[topic].queue(id) }

// queue returns a queue, or nil. t may be nil.
func (t *Topic) queue(id int32) *Queue {
	if t != nil && id >= 0 && int(id) < len(t.Queues) {
		return t.Queues[id]
	}
	return nil
}

// changed returns a channel that is closed when the queue next grows or goes.
func (q *Queue) changed() <-chan struct{} { return q.wake.changed() }

func (q *Queue) notify() {
	q.wake.notify()
	q.topicWake.notify()
}

// shareWake gives the topic's new queues their topicWake, and wakes those who must hear of its settings.
func (t *Topic) shareWake() {
	shared := new(signal)
	for _, q := range t.Queues {
		q.topicWake = cmp.Or(q.topicWake, shared)
		shared = q.topicWake
	}
	shared.notify()
}

// signal wakes those who wait for a change. Readers share the state's lock, hence the atomic.
type signal struct{ atomic.Pointer[chan struct{}] }

func (s *signal) changed() <-chan struct{} {
	if s.Load() == nil {
		s.CompareAndSwap(nil, new(make(chan struct{})))
	}
	return *s.Load()
}

func (s *signal) notify() {
	if wake := s.Load(); wake != nil {
		s.Store(nil)
		close(*wake)
	}
}
