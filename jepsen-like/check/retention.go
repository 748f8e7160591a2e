package check

import (
	"slices"
	"sort"
	"time"

	"github.com/keelmq/keelmq/jepsen-like/history"
)

const (
	// servingGap is the longest time between two acknowledgements that shows that the group was serving.
	servingGap = 100 * time.Millisecond
	// retentionSlack is how much serving time the dropping itself may take.
	retentionSlack = 5 * time.Second
)

// overRetention: a message goes only once it is due by size or by age, whatever the wall clocks say.
func (c *checker) overRetention() {
	end, minimum := c.endOfLog(), map[history.QueueID]int64{}
	for op := range c.Of(history.Pull) {
		q := queueOf(op)
		if op.Outcome != history.OK || op.Min <= minimum[q] {
			continue
		}
		minimum[q] = op.Min
		removed := place{q, op.Min - 1}
		seen := c.at[removed]
		switch {
		case !c.Expires():
			c.report(OverRetention, evidence{op}, "%v was removed, though nothing was due to expire", removed)
		case len(seen) > 0 && !c.dueBySize(seen[0], end) && !c.dueByAge(seen[0], op.End):
			c.report(OverRetention, evidence{op, seen[0].op}, "%v was removed before it was due, %d bytes from the end of the log",
				removed, end-seen[0].Position)
		}
	}
}

func (c *checker) endOfLog() (end int64) {
	for _, seen := range c.at {
		end = max(end, seen[0].Position)
	}
	for op := range c.Of(history.Send, history.Schedule, history.Prepare, history.Flood) {
		end = max(end, op.Messages[0].Position)
	}
	return end
}

// dueBySize demands a quarter of the size: indexes and checkpoints may take half, and the log holds more than messages.
func (c *checker) dueBySize(s sighting, end int64) bool {
	return c.RetentionSize > 0 && end-s.Position >= c.RetentionSize/4
}

// dueByAge goes by the time since the first attempt to store it, which serving time cannot exceed.
func (c *checker) dueByAge(s sighting, now time.Duration) bool {
	attempts := c.attempts[name{s.Topic, s.ID}]
	oldEnough := func(op *history.Op) bool { return now-op.Start >= c.Retention-clockSlack }
	return c.Retention > 0 && (len(attempts) == 0 || slices.ContainsFunc(attempts, oldEnough))
}

// underRetention: a message goes once the group has served for the retention time, and for the quarter of
// it that a segment may stay open.
func (c *checker) underRetention() {
	if c.Retention == 0 {
		return
	}
	served, reported := c.servingClock(), map[history.QueueID]bool{}
	for op := range c.Of(history.Pull) {
		// A pull without messages may have been answered by a replica that lags.
		oldest := c.at[place{queueOf(op), op.Min}]
		if op.Outcome != history.OK || len(op.Messages) == 0 || len(oldest) == 0 || oldest[0].op == nil || reported[queueOf(op)] {
			continue
		}
		if age := served(op.Start) - served(oldest[0].op.End); age > c.Retention*5/4+retentionSlack {
			reported[queueOf(op)] = true
			c.report(UnderRetention, evidence{op, oldest[0].op}, "%v is still there after %v of serving, with a retention of %v",
				oldest[0].place, age.Round(time.Millisecond), c.Retention)
		}
	}
}

// servingClock returns a function that gives for how long the group had been seen to serve by a moment.
func (c *checker) servingClock() func(time.Duration) time.Duration {
	acks, totals := []time.Duration{0}, []time.Duration{0}
	for op := range c.Of(history.Send) {
		if op.Outcome != history.OK {
			continue
		}
		gap, total := op.End-acks[len(acks)-1], totals[len(totals)-1]
		if gap <= servingGap {
			total += gap
		}
		acks, totals = append(acks, op.End), append(totals, total)
	}
	return func(at time.Duration) time.Duration {
		return totals[sort.Search(len(acks), func(i int) bool { return acks[i] > at })-1]
	}
}
