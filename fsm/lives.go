package fsm

import (
	"maps"
	"slices"
)

// A queue starts a new life when its topic is made anew, and when the log is
// restored or recovered. Its offsets are then given out a second time, so a position
// that a consumer has kept from before says nothing about the new messages.

// How many consumers that have left a group are remembered in each topic. One that
// broadcasts comes back under its old ID, with the positions that it has saved.
const (
	departedReaders      = 8
	departedBroadcasters = 1024
)

// deletedTopics is how many topics that no longer exist a group remembers having used.
const deletedTopics = 1024

// Restoration is the latest restore or recovery. The zero value is none.
type Restoration struct {
	// Index and Time are those of its entry. The history that it replaced used the same indexes.
	Index uint64 `json:"index"`
	Time  int64  `json:"time"`
	// Ends is, by queue ID, where each queue that had messages ended.
	Ends map[uint32]int64 `json:"ends,omitempty"`
}

// Life tells one life of a queue from all others.
type Life struct {
	Index      uint64
	RestoredAt int64
}

// lifeOf returns a queue's present life.
func (s *replicaState) lifeOf(q *Queue) Life {
	return Life{Index: max(q.Created, s.Restoration.Index), RestoredAt: s.Restoration.Time}
}

// Renewal is how far a group has followed a topic into its present life.
type Renewal struct {
	// Earlier is set if the group is known to have used the topic before.
	Earlier bool `json:"earlier,omitempty"`
	// Starts overrides Restoration.Ends, by queue, where the group has missed more than one life.
	Starts map[int32]int64 `json:"starts,omitempty"`
	// Readers is the consumers with positions of this life, the most recent last.
	Readers []Reader `json:"readers,omitempty"`
}

// Reader is a consumer that has positions of a topic's present life.
type Reader struct {
	// ClientID is empty for one that had sent no heartbeat on its connection.
	ClientID string `json:"clientId"`
	// Queues has, for each of them, the old position that it was moved from, or zero.
	Queues map[int32]int64 `json:"queues"`
}

// Reader returns what Reader.Queues has for a client's queue. r may be nil.
func (r *Renewal) Reader(clientID string, queue int32) (movedFrom int64, found bool) {
	if r == nil {
		return 0, false
	}
	if i := r.find(clientID); i >= 0 {
		movedFrom, found = r.Readers[i].Queues[queue]
	}
	return movedFrom, found
}

func (r *Renewal) find(clientID string) int {
	return slices.IndexFunc(r.Readers, func(reader Reader) bool { return reader.ClientID == clientID })
}

// Followed reports whether any consumer has a position of this life in a queue. r may be nil.
func (r *Renewal) Followed(queue int32) bool {
	return r != nil && slices.ContainsFunc(r.Readers, func(reader Reader) bool {
		_, found := reader.Queues[queue]
		return found
	})
}

// StartOfLife returns the first offset of a queue that may have meant another message
// to a group. r may be nil.
func (s *replicaState) StartOfLife(r *Renewal, id int32, q *Queue) int64 {
	start := s.Restoration.Ends[q.ID]
	if r != nil {
		if older, found := r.Starts[id]; found {
			start = older
		}
	}
	return max(start, q.Min)
}

// renewal returns a group's renewal of a topic, which it creates if need be.
func (g *Group) renewal(topic string) *Renewal {
	if g.Renewals == nil {
		g.Renewals = map[string]*Renewal{}
	}
	if g.Renewals[topic] == nil {
		g.Renewals[topic] = &Renewal{}
	}
	return g.Renewals[topic]
}

// outdate forgets which of a group's consumers can be trusted in a topic.
func (g *Group) outdate(topic string, starts map[int32]int64) {
	if len(starts) == 0 {
		starts = nil
	}
	*g.renewal(topic) = Renewal{Earlier: true, Starts: starts}
}

// outliveTopic notes, before a topic is deleted, the groups that may have positions in it.
func (a *applier) outliveTopic(name string) {
	for _, q := range a.Topics[name].Queues {
		delete(a.Restoration.Ends, q.ID)
	}
	for group, g := range a.Groups {
		if g.Since[name] == 0 && g.Renewals[name] == nil {
			continue
		}
		g = a.groupIn(group, name)
		if len(g.Renewals) >= len(g.Since)+deletedTopics {
			maps.DeleteFunc(g.Renewals, func(topic string, _ *Renewal) bool { return a.Topics[topic] == nil && g.Since[topic] == 0 })
		}
		g.outdate(name, nil)
	}
}

// Restored starts a new life for every queue.
type Restored struct{}

func (Restored) kind() kind { return kindRestored }

func (Restored) apply(a *applier) Outcome {
	RewindOffsets{}.apply(a)
	for group, g := range a.Groups {
		topics := slices.AppendSeq(slices.Collect(maps.Keys(g.Since)), maps.Keys(g.Renewals))
		slices.Sort(topics)
		for _, topic := range slices.Compact(topics) {
			a.groupIn(group, topic).outdate(topic, a.missedStarts(g, topic))
		}
	}
	a.Restoration = Restoration{Index: a.Index, Time: a.Time, Ends: map[uint32]int64{}}
	for _, topic := range a.Topics {
		for _, q := range topic.Queues {
			if q.Max > 0 {
				a.Restoration.Ends[q.ID] = q.Max
			}
		}
	}
	return Done
}

// missedStarts returns where the present life starts in each queue that a group has not followed into it.
func (s *replicaState) missedStarts(g *Group, name string) map[int32]int64 {
	starts, r, topic := map[int32]int64{}, g.Renewals[name], s.Topics[name]
	if r == nil || !r.Earlier || topic == nil {
		return nil
	}
	for id, q := range topic.Queues {
		if start := s.StartOfLife(r, int32(id), q); start < q.Max && !r.Followed(int32(id)) {
			starts[int32(id)] = start
		}
	}
	return starts
}

// Follow says that a consumer has a position of a queue's life.
type Follow struct {
	Group    string `json:"group"`
	Topic    string `json:"topic"`
	Queue    int32  `json:"queue"`
	Life     uint64 `json:"life"`
	ClientID string `json:"clientId,omitempty"`
	// MovedFrom is for Reader.Queues.
	MovedFrom int64 `json:"movedFrom,omitempty"`
	// Broadcasting says that the consumer keeps its positions itself.
	Broadcasting bool `json:"broadcasting,omitempty"`
}

func (Follow) kind() kind { return kindFollow }

func (c Follow) apply(a *applier) Outcome {
	q := a.Queue(c.Topic, c.Queue)
	if q == nil || a.lifeOf(q).Index != c.Life {
		return NoQueue
	}
	g := a.groupIn(c.Group, c.Topic)
	r, reader := g.renewal(c.Topic), Reader{ClientID: c.ClientID, Queues: map[int32]int64{}}
	if i := r.find(c.ClientID); i >= 0 {
		reader = r.Readers[i]
		r.Readers = slices.Delete(r.Readers, i, i+1)
	}
	if i := r.find(""); i >= 0 { // it now has a name
		delete(r.Readers[i].Queues, c.Queue)
	}
	reader.Queues[c.Queue] = c.MovedFrom
	r.Readers = append(r.Readers, reader)

	spare := departedReaders
	if c.Broadcasting {
		spare = departedBroadcasters
	}
	excess := len(r.Readers) - len(g.Members) - spare
	r.Readers = slices.DeleteFunc(r.Readers, func(old Reader) bool {
		if excess <= 0 || g.Members[old.ClientID] != nil {
			return false
		}
		excess--
		return true
	})
	return Done
}

// RewindOffsets moves every offset that lies beyond its queue's end, which format 1
// allowed, to the queue's start. What its group has read of the queue is not known.
type RewindOffsets struct{}

func (RewindOffsets) kind() kind { return kindRewindOffsets }

func (RewindOffsets) apply(a *applier) Outcome {
	outcome := Unchanged
	a.offsetsBeyondEnd(func(group, topic string, id int32, q *Queue) {
		g := a.groupIn(group, topic)
		r := g.renewal(topic)
		if r.Starts == nil {
			r.Starts = map[int32]int64{}
		}
		g.Offsets[topic][id], r.Starts[id], r.Earlier, outcome = q.Min, q.Min, true, Done
	})
	return outcome
}

// HasOffsetBeyondEnd reports whether RewindOffsets would change anything.
func (s *replicaState) HasOffsetBeyondEnd() (found bool) {
	s.offsetsBeyondEnd(func(string, string, int32, *Queue) { found = true })
	return found
}

func (s *replicaState) offsetsBeyondEnd(visit func(group, topic string, id int32, q *Queue)) {
	for group, g := range s.Groups {
		for name, offsets := range g.Offsets {
			topic := s.Topics[name]
			for id, offset := range offsets {
				if q := topic.Queues[id]; offset > q.Max {
					visit(group, name, id, q)
				}
			}
		}
	}
}
