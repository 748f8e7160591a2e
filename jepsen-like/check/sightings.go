package check

import (
	"fmt"

	"github.com/keelmq/keelmq/jepsen-like/history"
)

// A place is one offset of one queue.
type place struct {
	history.QueueID
	offset int64
}

func (p place) String() string { return fmt.Sprintf("%s/%d offset %d", p.Topic, p.Queue, p.offset) }

func queueOf(op *history.Op) history.QueueID {
	return history.QueueID{Topic: op.Topic, Queue: op.Queue}
}

// A name is a message in a topic. A retry keeps its ID, but goes to another topic.
type name struct{ topic, id string }

// A sighting is the first evidence that a message is at a place.
type sighting struct {
	place
	history.Message
	op *history.Op // nil in a replica's folder
}

// span is a queue's range of offsets.
type span struct{ min, max int64 }

// sightings is all that acknowledgements, pulls and replicas say about where messages are.
type sightings struct {
	at       map[place][]sighting // more than one is a conflict
	copies   map[name][]sighting
	attempts map[name]evidence // to store it, in order of End
	final    map[place]string
	spans    map[history.QueueID]span // min is the highest ever told, max that of the final read
}

// placing lists the operations whose success says where their messages are.
var placing = []history.Kind{history.Send, history.Produce, history.Pull, history.Consume, history.Receive}

func (c *checker) gather() {
	c.sightings = &sightings{
		at: map[place][]sighting{}, copies: map[name][]sighting{}, final: map[place]string{}, spans: map[history.QueueID]span{},
		attempts: map[name]evidence{},
	}
	for op := range c.Of(history.Send, history.Produce, history.Schedule, history.Prepare) {
		for _, m := range op.Messages {
			c.attempts[name{op.Topic, m.ID}] = append(c.attempts[name{op.Topic, m.ID}], op)
		}
	}
	for op := range c.Of(placing...) {
		if op.Outcome != history.OK {
			continue
		}
		q := queueOf(op)
		for _, m := range op.Messages {
			if c.see(sighting{place{q, m.Offset}, m, op}); op.Final {
				c.final[place{q, m.Offset}] = m.ID
			}
		}
		s := c.spans[q]
		if s.min = max(s.min, op.Min); op.Final {
			s.max = op.Max
		}
		c.spans[q] = s
	}
	for _, r := range c.Replicas {
		for q, messages := range r.Queues {
			for _, m := range messages {
				c.see(sighting{place{q, m.Offset}, m, nil})
			}
		}
	}
}

func (c *checker) see(s sighting) {
	for _, known := range c.at[s.place] {
		if known.ID == s.ID && (known.Position == s.Position || min(known.Position, s.Position) == 0) {
			return
		}
	}
	if known := c.at[s.place]; len(known) > 0 {
		c.report(Conflict, evidence{s.op, known[0].op}, "%v holds both %s (position %d) and %s (position %d)",
			s.place, known[0].ID, known[0].Position, s.ID, s.Position)
	}
	c.at[s.place] = append(c.at[s.place], s)
	c.copies[name{s.Topic, s.ID}] = append(c.copies[name{s.Topic, s.ID}], s)
}

// unseen counts the messages of a topic that retention took before anyone saw them.
func (c *checker) unseen(topic string) (count int) {
	for q, s := range c.spans {
		for offset := int64(0); q.Topic == topic && offset < s.min; offset++ {
			if len(c.at[place{q, offset}]) == 0 {
				count++
			}
		}
	}
	return count
}
