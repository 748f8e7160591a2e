package broker

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/remoting"
)

// conflictIn names two members that share a group's queues but want different
// messages, so that each skips some that the other wants. It is empty if all agree.
func conflictIn(g *fsm.Group) string {
	var first *fsm.Member
	for _, id := range slices.Sorted(maps.Keys(g.Members)) {
		member := g.Members[id]
		// A consumer that is assigned its queues by hand subscribes to nothing.
		if member.Consumer.MessageModel == remoting.Broadcasting || len(member.Consumer.Subscriptions) == 0 {
			continue
		}
		if first == nil {
			first = member
		}
		for _, sub := range slices.Concat(first.Consumer.Subscriptions, member.Consumer.Subscriptions) {
			if a, b := wants(first, sub.Topic), wants(member, sub.Topic); a != b && !isRetryTopic(sub.Topic) {
				return fmt.Sprintf("in topic %q, client %q wants %s but client %q wants %s", sub.Topic, first.Client.ClientID, a, id, b)
			}
		}
	}
	return ""
}

func wants(member *fsm.Member, topic string) string {
	sub, subscribed := member.Subscription(topic)
	if !subscribed {
		return "nothing"
	}
	return fmt.Sprintf("%.200q", cmp.Or(sub.Expression, "*"))
}

func (l *leader) warnOfConflict(group string) {
	var conflict string
	l.replica.View(func(s *fsm.State) {
		if g := s.Groups[group]; g != nil {
			conflict = conflictIn(g)
		}
	})
	l.live.mu.Lock()
	defer l.live.mu.Unlock()
	if conflict != "" && conflict != l.live.conflicts[group] {
		l.logger.Warn("a group's members subscribe differently, so messages are skipped", "group", group, "conflict", conflict)
	}
	if l.live.conflicts[group] = conflict; conflict == "" {
		delete(l.live.conflicts, group)
	}
}
