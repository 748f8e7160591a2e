package check

import (
	"slices"
	"time"

	"github.com/keelmq/keelmq/jepsen-like/history"
)

// clockSlack covers the rounding of times to milliseconds, and drift between the wall and monotonic clocks.
const clockSlack = 5 * time.Millisecond

// schedules: no timer or retry is delivered before it is due, by more than a majority's clocks were wrong.
func (c *checker) schedules() {
	for op := range c.Of(history.Schedule) {
		for _, s := range c.copies[name{op.Topic, op.Messages[0].ID}] {
			if s.op == nil {
				continue
			}
			behind, ahead := c.TimeError(op.Start, s.op.End)
			if s.op.End < op.Due-clockSlack-(ahead-behind) {
				c.report(Early, evidence{s.op, op}, "%s was delivered %v early", s.ID, op.Due-s.op.End)
			}
		}
	}
}

// postponed reports whether what op began may be waiting for a time that the clocks have not reached, because
// a majority's were ahead when that time was set. Only a timer's time is set once, by op itself.
func (c *checker) postponed(op *history.Op) bool {
	until := never
	if op.Kind == history.Schedule {
		until = op.End
	}
	_, ahead := c.TimeError(op.Start, until)
	return ahead > c.LastClockOffset()
}

// decisions returns the commits and rollbacks of each message that may have reached the server.
func (c *checker) decisions() map[name]evidence {
	decisions := map[name]evidence{}
	for op := range c.Of(history.Commit, history.Rollback) {
		if n := (name{op.Topic, op.Messages[0].ID}); op.Outcome != history.Failed {
			decisions[n] = append(decisions[n], op)
		}
	}
	return decisions
}

// mayWin reports whether a decision of that kind, begun by then, can have been the first to take effect.
func mayWin(decisions evidence, kind history.Kind, by time.Duration) bool {
	return slices.ContainsFunc(decisions, func(d *history.Op) bool {
		return d.Kind == kind && d.Start <= by && !slices.ContainsFunc(decisions, func(other *history.Op) bool {
			return other.Outcome == history.OK && other.End < d.Start
		})
	})
}

const never = time.Duration(1<<63 - 1)

// transactions: a half message is delivered only after a commit that no rollback came before.
func (c *checker) transactions() {
	decisions := c.decisions()
	for op := range c.Of(history.Prepare) {
		n := name{op.Topic, op.Messages[0].ID}
		for _, s := range c.copies[n] {
			seen := never
			if s.op != nil {
				seen = s.op.End
			}
			switch ops := append(evidence{s.op, op}, decisions[n]...); {
			case mayWin(decisions[n], history.Commit, seen):
			case mayWin(decisions[n], history.Rollback, seen):
				c.report(RolledBack, ops, "%s was rolled back, and is at %v", n.id, s.place)
			default:
				c.report(Early, ops, "%s was delivered before any commit", n.id)
			}
		}
	}
}

// owed: every acknowledged timer, retry and committed transaction has arrived, and every acknowledged half
// message has been decided. Each message that retention took unseen excuses one that is missing.
func (c *checker) owed() {
	decisions, missing := c.decisions(), map[string]evidence{}
	for op := range c.Of(history.Schedule, history.Prepare) {
		n := name{op.Topic, op.Messages[0].ID}
		switch {
		case op.Outcome != history.OK || len(c.copies[n]) > 0 || c.postponed(op):
		case op.Kind == history.Prepare && len(decisions[n]) == 0:
			c.report(Unchecked, evidence{op}, "no producer was ever asked about %s", n.id)
		case !mayWin(decisions[n], history.Rollback, never):
			missing[op.Topic] = append(missing[op.Topic], op)
		}
	}
	for topic, ops := range missing {
		if excused := c.unseen(topic); len(ops) > excused {
			for _, op := range ops {
				id := op.Messages[0].ID
				c.report(Lost, append(evidence{op}, decisions[name{topic, id}]...),
					"%s never arrived in %s (%d are missing there, and retention may have taken %d)", id, topic, len(ops), excused)
			}
		}
	}
}
