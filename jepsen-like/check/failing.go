package check

import (
	"slices"

	"github.com/keelmq/keelmq/jepsen-like/history"
	"github.com/keelmq/keelmq/message"
)

// keptForGroup reports whether a topic holds the retries or dead letters of a failing group or a POP group.
func (c *checker) keptForGroup(topic string) bool {
	for group := range c.PopGroups {
		if topic == message.DeadLetterPrefix+group {
			return true
		}
	}
	for group := range c.FailingGroups {
		if topic == message.RetryTopicPrefix+group || topic == message.DeadLetterPrefix+group {
			return true
		}
	}
	return false
}

func (c *checker) isDeadLetter(group, id string) bool {
	return len(c.copies[name{message.DeadLetterPrefix + group, id}]) > 0
}

// handlings returns what a group's application did with each message, by its ID.
func (c *checker) handlings(group string) map[string]evidence {
	byID := map[string]evidence{}
	for op := range c.Of(history.Handle) {
		if op.Key == group {
			byID[op.Messages[0].ID] = append(byID[op.Messages[0].ID], op)
		}
	}
	return byID
}

func anyWith(ops evidence, outcome history.Outcome) bool {
	return slices.ContainsFunc(ops, func(op *history.Op) bool { return op.Outcome == outcome })
}

// deadLetters: a failing group gets only what was sent, and only what it has failed is a dead letter.
func (c *checker) deadLetters() {
	for group, topic := range c.FailingGroups {
		handlings := c.handlings(group)
		for id, ops := range handlings {
			if len(c.attempts[name{topic, id}]) == 0 {
				c.report(Phantom, ops, "nobody sent %s, which %s got", id, group)
			}
		}
		for n, copies := range c.copies {
			if n.topic == message.DeadLetterPrefix+group && !anyWith(handlings[n.id], history.Failed) {
				c.report(Phantom, evidence{copies[0].op}, "%s is a dead letter of %s, which never failed it", n.id, group)
			}
		}
	}
}

// failingGroups: each acknowledged message comes back to each group until it is accepted or a dead letter.
func (c *checker) failingGroups() {
	for group, topic := range c.FailingGroups {
		handlings := c.handlings(group)
		for op := range c.Of(history.Send) {
			id := op.Messages[0].ID
			ops, dead := handlings[id], c.isDeadLetter(group, id)
			switch {
			case op.Topic != topic || op.Outcome != history.OK || dead || anyWith(ops, history.OK):
			case len(ops) == 0:
				c.report(Undelivered, evidence{op}, "%s never reached %s", id, group)
			case !c.postponed(op):
				c.report(Abandoned, append(slices.Clone(ops), op), "%s failed %s, which never came back and is no dead letter", group, id)
			}
		}
	}
}
