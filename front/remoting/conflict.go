package remotingfront

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/keelmq/keelmq/broker/filter"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/housekeeping"
	"github.com/keelmq/keelmq/remoting"
)

// maxConflicts bounds the differences that one description lists.
const maxConflicts = 16

// conflictIn describes where a group's members divide the queues but want different
// messages, so that one skips what another wants. It compares each member with
// the first, names both, and is empty if all agree.
func conflictIn(g *fsm.Group) string {
	ids := g.Roster().IDs
	// Clients count every member when they divide the queues, broadcasting ones too.
	at := slices.IndexFunc(ids, func(id string) bool { return g.Members[id].Consumer.MessageModel != remoting.Broadcasting })
	if at < 0 {
		return ""
	}
	var found []string
	for _, id := range ids {
		if found = append(found, differences(g.Members[ids[at]], g.Members[id])...); len(found) > maxConflicts {
			found = append(found[:maxConflicts], "and more")
			break
		}
	}
	return strings.Join(found, "; ")
}

func differences(a, b *fsm.Member) (found []string) {
	if b.Consumer.MessageModel == remoting.Broadcasting {
		return []string{fmt.Sprintf("client %q divides the queues but client %q broadcasts", a.Client.ClientID, b.Client.ClientID)}
	}
	sameText := func(x, y fsm.Subscription) bool {
		return x.Topic == y.Topic && x.Type == y.Type && x.Expression == y.Expression
	}
	if slices.EqualFunc(a.Consumer.Subscriptions, b.Consumer.Subscriptions, sameText) {
		return nil
	}
	wanted := map[string][2]string{}
	for i, member := range []*fsm.Member{a, b} {
		for _, sub := range member.Consumer.Subscriptions {
			pair := wanted[sub.Topic]
			pair[i] = normalForm(sub)
			wanted[sub.Topic] = pair
		}
	}
	for _, topic := range slices.Sorted(maps.Keys(wanted)) {
		if pair := wanted[topic]; pair[0] != pair[1] && !isRetryTopic(topic) {
			found = append(found, fmt.Sprintf("in topic %.140q, client %q wants %s but client %q wants %s",
				topic, a.Client.ClientID, describeWish(pair[0]), b.Client.ClientID, describeWish(pair[1])))
		}
	}
	return found
}

// normalForm is the same for lists of tags that differ only in order and spaces.
func normalForm(sub fsm.Subscription) string {
	if sub.Type != "" && sub.Type != remoting.ExpressionTag {
		return sub.Type + ": " + strings.TrimSpace(sub.Expression)
	}
	f, err := filter.Compile(sub.Type, sub.Expression)
	switch {
	case err != nil:
		return sub.Expression
	case f.Tags == nil:
		return "*"
	}
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(f.Tags))), " || ")
}

func describeWish(wish string) string {
	if wish == "" {
		return "nothing"
	}
	return fmt.Sprintf("%.200q", wish)
}

// watchConflicts warns of the conflicts that no heartbeat brings: those that this
// leader inherits, and those that remain when a member leaves. It also warns of twins.
func (l *leader) watchConflicts() {
	scan := func() {
		l.live.mu.Lock()
		groups := slices.Collect(maps.Keys(l.live.conflicts))
		l.live.mu.Unlock()
		l.replica.View(func(s *fsm.State) {
			for name, g := range s.Groups {
				if len(g.Members) > 0 {
					groups = append(groups, name)
				}
			}
		})
		for _, group := range groups {
			l.warnOfConflict(group)
			l.twinsIn(group)
		}
	}
	scan()
	housekeeping.Every(l.lead.Context(), l.opts.ScanInterval, scan)
}

// stillAgree reports that a group was without conflict, and that a member which has
// joined or changed brings none. That takes one comparison, however large the group.
func (l *leader) stillAgree(group, clientID string) (agree bool) {
	l.live.mu.Lock()
	defer l.live.mu.Unlock()
	if l.live.conflicts[group] != "" {
		return false
	}
	l.replica.View(func(s *fsm.State) {
		members := groupOrEmpty(s, group).Members
		changed := members[clientID]
		for _, other := range members {
			if changed != nil && other != changed {
				model := changed.Consumer.MessageModel
				agree = model == other.Consumer.MessageModel && (model == remoting.Broadcasting || differences(changed, other) == nil)
				return
			}
		}
	})
	return agree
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
