package groups

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/keelmq/keelmq/broker/filter"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
)

// maxListed bounds the conflicts, or the duplicates, that one description lists.
const maxListed = 16

// Conflict describes where a group's members divide the queues but want different
// messages, so that some wait unread. It compares each member with
// the first, names both, and is empty if all agree.
func (g *Groups) Conflict(group string) string {
	members := g.replica.MembersOf(group)
	// Clients count every member when they divide the queues, broadcasting ones too.
	first := slices.IndexFunc(members, func(m fsm.Member) bool { return m.Consumer.MessageModel != fsm.Broadcasting })
	if first < 0 {
		return ""
	}
	var found []string
	for i := range members {
		found = append(found, differences(&members[first], &members[i])...)
		if len(found) > maxListed {
			found = append(found[:maxListed], "and more")
			break
		}
	}
	return strings.Join(found, "; ")
}

func differences(a, b *fsm.Member) (found []string) {
	if b.Consumer.MessageModel == fsm.Broadcasting {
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
		if pair := wanted[topic]; pair[0] != pair[1] && !message.IsRetryTopic(topic) {
			found = append(found, fmt.Sprintf("in topic %.140q, client %q wants %s but client %q wants %s",
				topic, a.Client.ClientID, describeWish(pair[0]), b.Client.ClientID, describeWish(pair[1])))
		}
	}
	return found
}

// normalForm is the same for lists of tags that differ only in order and spaces.
func normalForm(sub fsm.Subscription) string {
	if sub.Type != "" && sub.Type != fsm.ExpressionTag {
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

// warnOfAllConflicts warns of the conflicts that no heartbeat brings: those that this leader
// inherits, and those that remain when a member leaves. It also warns of duplicate client IDs.
func (g *Groups) warnOfAllConflicts() {
	g.mu.Lock()
	warned := slices.Collect(maps.Keys(g.conflicts))
	g.mu.Unlock()
	for _, group := range append(warned, g.replica.GroupsWithMembers()...) {
		g.warnOfConflict(group)
		g.Duplicates(group)
	}
}

// stillAgree reports that a group was without conflict, and that a member which has
// joined or changed brings none. That takes one comparison, however large the group.
func (g *Groups) stillAgree(group, clientID string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	changed, isMember := g.replica.Member(group, clientID)
	other, hasOthers := g.replica.OtherMember(group, clientID)
	if g.conflicts[group] != "" || !isMember || !hasOthers {
		return false
	}
	model := changed.Consumer.MessageModel
	return model == other.Consumer.MessageModel && (model == fsm.Broadcasting || differences(&changed, &other) == nil)
}

func (g *Groups) warnOfConflict(group string) {
	conflict := g.Conflict(group)
	g.mu.Lock()
	defer g.mu.Unlock()
	if conflict == "" {
		delete(g.conflicts, group)
	} else if conflict != g.conflicts[group] {
		g.conflicts[group] = conflict
		g.opts.Logger.Warn("a group's members subscribe differently, so some messages wait until they agree", "group", group, "conflict", conflict)
	}
}
