package fsm

import (
	"cmp"
	"maps"
	"slices"
)

// Roster is what requests need to know of all of a group's members. Each member
// asks after each join or leave, so it is worked out once. It is never changed.
type Roster struct {
	// IDs is the client IDs, sorted.
	IDs []string
	// StartsByTime is set if any member starts at a timestamp.
	StartsByTime bool
	// Filters has the topics in which members that divide the queues differ in their filters, with each filter once.
	Filters map[string][]Filter
}

// Filter is the part of a subscription that chooses messages. The zero value is no subscription.
type Filter struct{ Type, Expression string }

func (s Subscription) filter() Filter {
	return Filter{cmp.Or(s.Type, ExpressionTag), cmp.Or(s.Expression, "*")}
}

// sameRoster reports whether a member's change from c to other leaves its group's Roster as it is.
func (c *Consumer) sameRoster(other *Consumer) bool {
	sameFilter := func(a, b Subscription) bool { return a.Topic == b.Topic && a.filter() == b.filter() }
	return c.ConsumeFrom == other.ConsumeFrom && c.MessageModel == other.MessageModel &&
		slices.EqualFunc(c.Subscriptions, other.Subscriptions, sameFilter)
}

func (g *Group) differingFilters() map[string][]Filter {
	type wish struct {
		topic  string
		filter Filter
	}
	seen, filters := map[wish]bool{}, map[string][]Filter{}
	for _, member := range g.Members {
		for _, sub := range member.Consumer.Subscriptions {
			if w := (wish{sub.Topic, sub.filter()}); !seen[w] && member.Consumer.MessageModel != Broadcasting {
				seen[w], filters[w.topic] = true, append(filters[w.topic], w.filter)
			}
		}
	}
	maps.DeleteFunc(filters, func(_ string, all []Filter) bool { return len(all) == 1 })
	if len(filters) == 0 {
		return nil
	}
	return filters
}

// Roster describes the present members. Readers share the state's lock, hence the atomic.
func (g *Group) Roster() *Roster {
	r := g.roster.Load()
	if r == nil {
		r = &Roster{IDs: slices.Sorted(maps.Keys(g.Members)), Filters: g.differingFilters()}
		for _, member := range g.Members {
			r.StartsByTime = r.StartsByTime || member.Consumer.ConsumeFrom == ConsumeFromTime
		}
		g.roster.Store(r)
	}
	return r
}
