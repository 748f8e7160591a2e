package check

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/keelmq/keelmq/jepsen-like/history"
	"github.com/keelmq/keelmq/message"
)

// A flight is what one group did with one message by POP, in order of End. Only successful receives have messages.
type flight struct{ receives, hides, acks evidence }

// flights is by the message's place.
type flights map[place]flight

func (c *checker) flights(group string) flights {
	all := flights{}
	for op := range c.Of(history.Receive, history.Hide, history.Acknowledge) {
		if op.Key != group {
			continue
		}
		for _, m := range op.Messages {
			p := place{queueOf(op), m.Offset}
			f := all[p]
			switch op.Kind {
			case history.Receive:
				f.receives = append(f.receives, op)
			case history.Hide:
				f.hides = append(f.hides, op)
			default:
				f.acks = append(f.acks, op)
			}
			all[p] = f
		}
	}
	return all
}

// hiddenUntil returns the earliest time at which a receive's hold on the message may have ended. A change that did not
// succeed may still have taken effect, since nodes repeat it. No wall clock counts: an invisible time is real time.
func (f flight) hiddenUntil(receive *history.Op) time.Duration {
	until, doubtful := receive.Due, never
	for _, hide := range f.hides {
		switch {
		case hide.Value != receive.Value:
		case hide.Outcome == history.OK:
			until = hide.Due
		default:
			doubtful = min(doubtful, hide.Due)
		}
	}
	return min(until, doubtful) - clockSlack
}

// pop judges all that POP groups were given. What they are still owed is left to popOwed.
func (c *checker) pop() {
	for group, settings := range c.PopGroups {
		all := c.flights(group)
		for p, f := range all {
			c.nothingAfterAck(group, p, f)
			c.oneHolder(group, p, f)
		}
		if settings.Orderly {
			c.messageGroupOrder(group, all)
		}
		for n, copies := range c.copies {
			switch sent := c.attempts[name{settings.Topic, n.id}]; {
			case n.topic != message.DeadLetterPrefix+group:
			case len(sent) == 0:
				c.report(Phantom, evidence{copies[0].op}, "nobody sent %s, which is a dead letter of %s", n.id, group)
			case len(copies) > len(sent):
				c.report(Duplicate, evidence{copies[len(copies)-1].op}, "%s is a dead letter of %s %d times", n.id, group, len(copies))
			}
		}
	}
}

// nothingAfterAck: no receive that begins after a successful acknowledgement gets the message.
func (c *checker) nothingAfterAck(group string, p place, f flight) {
	first := slices.IndexFunc(f.acks, func(ack *history.Op) bool { return ack.Outcome == history.OK })
	for _, receive := range f.receives {
		if first >= 0 && receive.Start > f.acks[first].End {
			c.report(Returned, evidence{receive, f.acks[first]}, "%s got %v after it had acknowledged it", group, p)
		}
	}
}

// oneHolder: of two deliveries, whichever came first had lost its hold by the end of the other.
func (c *checker) oneHolder(group string, p place, f flight) {
	for i, a := range f.receives {
		for _, b := range f.receives[:i] {
			if a.End < f.hiddenUntil(b) && b.End < f.hiddenUntil(a) {
				c.report(TwoHolders, append(evidence{a, b}, f.hides...), "%s got %v %v before its invisible time was over",
					group, p, (f.hiddenUntil(b) - a.End).Round(time.Millisecond))
			}
		}
	}
}

// messageGroupOrder: a message comes only after each earlier one of its message group, in the same reply or once the group
// is done with that.
func (c *checker) messageGroupOrder(group string, all flights) {
	type messageGroup struct {
		history.QueueID
		key string
	}
	members := map[messageGroup][]sighting{}
	for p, seen := range c.at {
		if sent := c.attempts[name{p.Topic, seen[0].ID}]; p.Topic == c.PopGroups[group].Topic && len(sent) > 0 {
			id := messageGroup{p.QueueID, sent[0].Key}
			members[id] = append(members[id], seen[0])
		}
	}
	allDeadLettersSeen := c.Complete && c.unseen(message.DeadLetterPrefix+group) == 0
	overtakes := func(receive *history.Op, later, earlier sighting) bool {
		index := func(s sighting) int {
			return slices.IndexFunc(receive.Messages, func(m history.Message) bool { return m.Offset == s.offset })
		}
		f := all[earlier.place]
		switch {
		case index(earlier) >= 0:
			return index(earlier) > index(later)
		case slices.ContainsFunc(f.receives, func(other *history.Op) bool { return other.Start > receive.End }):
			return true
		case slices.ContainsFunc(f.acks, func(ack *history.Op) bool { return ack.Outcome != history.Failed && ack.Start < receive.End }):
			return false
		}
		return allDeadLettersSeen && !c.isDeadLetter(group, earlier.ID) && !c.mayHaveExpired(earlier.place, f)
	}
	for _, messages := range members {
		slices.SortFunc(messages, func(a, b sighting) int { return cmp.Compare(a.offset, b.offset) })
		for i, later := range messages {
			for _, receive := range all[later.place].receives {
				if j := slices.IndexFunc(messages[:i], func(earlier sighting) bool { return overtakes(receive, later, earlier) }); j >= 0 {
					f := all[messages[j].place]
					c.report(Reordered, slices.Concat(evidence{receive}, f.receives, f.acks),
						"%s got %v before it was done with offset %d of the same message group", group, later.place, messages[j].offset)
				}
			}
		}
	}
}

// mayHaveExpired reports whether retention may have taken a message from a group. It keeps one
// that has been delivered, unless there is no room for the copy or the original is damaged.
func (c *checker) mayHaveExpired(p place, f flight) bool {
	hindersCopying := func(fault history.Fault) bool {
		return strings.HasPrefix(fault.Name, "full-disk") || strings.HasPrefix(fault.Name, "small-disk") || strings.HasPrefix(fault.Name, "damage")
	}
	return p.offset < c.spans[p.QueueID].min && (len(f.receives) == 0 || slices.ContainsFunc(c.Faults, hindersCopying))
}

// popOwed: each group has acknowledged each message whose send succeeded, or has it as a dead letter.
// Each dead letter that retention took unseen excuses one that is missing.
func (c *checker) popOwed() {
	for group, settings := range c.PopGroups {
		all := c.flights(group)
		var missing evidence
		placeOf := func(send *history.Op) place { return place{queueOf(send), send.Messages[0].Offset} }
		for op := range c.Of(history.Send) {
			if op.Topic != settings.Topic || op.Outcome != history.OK {
				continue
			}
			if f := all[placeOf(op)]; !anyWith(f.acks, history.OK) && !c.isDeadLetter(group, op.Messages[0].ID) && !c.mayHaveExpired(placeOf(op), f) {
				missing = append(missing, op)
			}
		}
		if len(missing) <= c.unseen(message.DeadLetterPrefix+group) {
			continue
		}
		for _, op := range missing {
			if f := all[placeOf(op)]; len(f.receives) == 0 {
				c.report(Undelivered, evidence{op}, "%v never reached %s", placeOf(op), group)
			} else {
				c.report(Abandoned, slices.Concat(f.receives, f.hides, f.acks),
					"%s did not acknowledge %v, which never came back and is no dead letter", group, placeOf(op))
			}
		}
	}
}
