package check

import (
	"slices"
	"sort"

	"github.com/keelmq/keelmq/jepsen-like/history"
)

// origins: each copy of a message needs an attempt of its own that did not definitely fail.
func (c *checker) origins() {
	for n, copies := range c.copies {
		if c.keptForGroup(n.topic) {
			continue // a library or the server makes these attempts
		}
		tried, last := c.attempts[n], copies[len(copies)-1]
		possible := len(slices.DeleteFunc(slices.Clone(tried), func(op *history.Op) bool { return op.Outcome == history.Failed }))
		ops := append(evidence{last.op}, tried...)
		switch {
		case len(tried) == 0:
			c.report(Phantom, ops, "nobody sent %s, which is at %v", n.id, last.place)
		case tried[0].Kind != history.Produce && tried[0].Queue != last.Queue:
			c.report(Phantom, ops, "%s was sent to queue %d, and is at %v", n.id, tried[0].Queue, last.place)
		case possible == 0:
			c.report(Resurrected, ops, "%s definitely failed, and is at %v", n.id, last.place)
		case len(copies) > possible:
			c.report(Duplicate, ops, "%s is at %d places, among them %v and %v, after %d attempts that may have stored it",
				n.id, len(copies), copies[0].place, last.place, possible)
		}
	}
}

// survival: what was acknowledged or delivered is in the final read, unless retention has passed it.
func (c *checker) survival() {
	for op := range c.Of(history.Pull) {
		// Readers ask only for offsets that the group has told them of.
		if op.Outcome == history.OK && op.Next < op.Offset {
			c.report(Vanished, evidence{op}, "a reader at %v was sent back to offset %d", place{queueOf(op), op.Offset}, op.Next)
		}
	}
	if !c.Complete {
		return
	}
	for p, seen := range c.at {
		for _, s := range seen {
			switch {
			case s.op == nil || p.offset < c.spans[p.QueueID].min || c.final[p] == s.ID:
			case s.op.Kind == history.Send || s.op.Kind == history.Produce:
				c.report(Lost, evidence{s.op}, "%s was acknowledged at %v, and is not there at the end", s.ID, p)
			default:
				c.report(Vanished, evidence{s.op}, "%s was delivered from %v, and is not there at the end", s.ID, p)
			}
		}
	}
}

// gaps: a pull without a filter skips nothing but what lies below the queue's minimum.
func (c *checker) gaps() {
	for op := range c.Of(history.Pull) {
		if op.Outcome != history.OK {
			continue
		}
		next := op.Offset
		for _, m := range op.Messages {
			if m.Offset != next {
				c.report(Gap, evidence{op}, "a pull gave offset %d in place of %v", m.Offset, place{queueOf(op), next})
			}
			next = m.Offset + 1
		}
		if op.Next > max(next, op.Min) {
			c.report(Gap, evidence{op}, "a pull skipped from %v to offset %d", place{queueOf(op), next}, op.Next)
		}
	}
}

// order: a send comes after all that were acknowledged before it began, a batch stays in order, and log
// positions rise along a queue.
func (c *checker) order() {
	highest := map[history.QueueID]evidence{} // the sends that set a new highest offset, by End
	top := func(op *history.Op) int64 { return op.Messages[len(op.Messages)-1].Offset }
	for op := range c.Of(history.Send) {
		if op.Outcome != history.OK {
			c.batchOrder(op)
			continue
		}
		records := highest[queueOf(op)]
		before := sort.Search(len(records), func(i int) bool { return records[i].End >= op.Start })
		if before > 0 && top(records[before-1]) > op.Messages[0].Offset {
			c.report(Reordered, evidence{op, records[before-1]}, "%s got %v after offset %d had been acknowledged",
				op.Messages[0].ID, place{queueOf(op), op.Messages[0].Offset}, top(records[before-1]))
		}
		if len(records) == 0 || top(op) > top(records[len(records)-1]) {
			highest[queueOf(op)] = append(records, op)
		}
	}
	for p, seen := range c.at {
		next := c.at[place{p.QueueID, p.offset + 1}]
		if len(seen) == 1 && len(next) == 1 && next[0].Position != 0 && next[0].Position <= seen[0].Position {
			c.report(Reordered, evidence{next[0].op, seen[0].op}, "%v is at position %d, and the next offset at %d", p, seen[0].Position, next[0].Position)
		}
	}
}

// batchOrder judges a batch whose places no acknowledgement told, if nothing of it was taken by retention
// or stored twice.
func (c *checker) batchOrder(op *history.Op) {
	for i := 1; i < len(op.Messages); i++ {
		a, b := c.copies[name{op.Topic, op.Messages[i-1].ID}], c.copies[name{op.Topic, op.Messages[i].ID}]
		if len(a) == 1 && len(b) == 1 && b[0].offset != a[0].offset+1 && min(a[0].offset, b[0].offset) >= c.spans[queueOf(op)].min {
			c.report(Reordered, evidence{op}, "%s is at %v, and the next of its batch at offset %d", a[0].ID, a[0].place, b[0].offset)
		}
	}
}
