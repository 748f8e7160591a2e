package check

import (
	"cmp"
	"slices"

	"github.com/keelmq/keelmq/jepsen-like/history"
)

// keyOrder: acknowledged messages with one order key lie in one queue, in the order of the calls.
func (c *checker) keyOrder() {
	latest := map[string]*history.Op{}
	for _, op := range slices.SortedFunc(c.Of(history.Produce), func(a, b *history.Op) int { return cmp.Compare(a.Value, b.Value) }) {
		if op.Outcome != history.OK {
			continue
		}
		if before := latest[op.Key]; before != nil && (before.Queue != op.Queue || before.Messages[0].Offset >= op.Messages[0].Offset) {
			c.report(Reordered, evidence{op, before}, "%s does not follow %s, which has the same key", op.Messages[0].ID, before.Messages[0].ID)
		}
		latest[op.Key] = op
	}
}

// orderedGroup: the group may repeat messages, but starts none before it has finished all earlier ones.
func (c *checker) orderedGroup() {
	furthest := map[history.QueueID]*history.Op{}
	for op := range c.Of(history.Consume) {
		if op.Key != history.OrderedGroup {
			continue
		}
		q, offset, next := queueOf(op), op.Messages[0].Offset, int64(0)
		before := furthest[q]
		if before != nil {
			next = before.Messages[0].Offset + 1
		}
		if offset < next {
			continue
		}
		if offset > max(next, c.spans[q].min) || before != nil && op.Start < before.End {
			c.report(Reordered, evidence{op, before}, "the ordered group began %v before it had finished the one before", place{q, offset})
		}
		furthest[q] = op
	}
}

// sharedGroup: however its members came and went, the group got every acknowledged message that is retained.
func (c *checker) sharedGroup() {
	consumed := map[string]bool{}
	for op := range c.Of(history.Consume) {
		if op.Key == history.SharedGroup {
			consumed[op.Messages[0].ID] = true
		}
	}
	for op := range c.Of(history.Produce) {
		if m := op.Messages[0]; op.Outcome == history.OK && !consumed[m.ID] && m.Offset >= c.spans[queueOf(op)].min {
			c.report(Undelivered, evidence{op}, "%s, at %v, never reached the consumer group", m.ID, place{queueOf(op), m.Offset})
		}
	}
}
