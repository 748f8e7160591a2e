package consuming

import (
	"errors"
	"slices"
	"time"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
)

// A queue has one offset for its whole group, so what its reader passes by is gone for every member.
// While members differ in their filters, a pull therefore stops before a message that only others
// want, and waits until the queue moves to one of those, or they change or leave. The message cannot
// be delivered instead: official clients check tags themselves, and would drop it.

// rivalPause is how often a pull that has stopped looks at the members again.
const rivalPause = 250 * time.Millisecond

func afterRivalPause() <-chan struct{} {
	over := make(chan struct{})
	time.AfterFunc(rivalPause, func() { close(over) })
	return over
}

// spareRivals makes a pull's query stop before the messages that it must not pass by.
func (r *Reader) spareRivals(p *Pull, terms *fsm.PullTerms) error {
	p.query.Stop = nil
	if terms.Filters == nil {
		return nil
	}
	// Until its heartbeat arrives, the client may have any of the filters.
	known := p.OwnSubscription || terms.MembersFilter != (fsm.Filter{}) && terms.Subscription.Version >= p.Subscription.Version
	var rivals []*compiledFilter
	for _, f := range terms.Filters {
		if known && f == terms.MembersFilter {
			continue
		}
		// One that does not compile wants nothing: its member's pulls all fail.
		rival, err := r.consuming.filters.get(filterText{f.Type, f.Expression}, r.conn.Notes)
		if errors.Is(err, errNoFilterMemory) {
			return err
		} else if err == nil {
			rivals = append(rivals, rival)
		}
	}
	own := rivals
	if known {
		own = []*compiledFilter{p.filter}
	}
	p.query.Tags = nil
	p.query.Stop = func(properties message.Properties) bool {
		wants := func(f *compiledFilter) bool { return f.match == nil || f.match(properties) }
		rejects := func(f *compiledFilter) bool { return !wants(f) }
		return slices.ContainsFunc(own, rejects) && slices.ContainsFunc(rivals, wants)
	}
	return nil
}
