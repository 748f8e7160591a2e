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
	filters := terms.Filters
	if known {
		filters = slices.DeleteFunc(slices.Clone(filters), func(f fsm.Filter) bool { return f == terms.MembersFilter })
	}
	rivals, err := r.compileRivals(filters)
	if err != nil {
		return err
	}
	own := rivals
	if known {
		own = rivalFilters{p.filter}
	}
	p.query.Tags = nil
	p.query.Stop = func(properties message.Properties) bool {
		rejects := func(f *compiledFilter) bool { return !f.wants(properties) }
		return slices.ContainsFunc(own, rejects) && rivals.want(properties)
	}
	return nil
}

// Rivals returns a test of whether any of a group's members wants a message of a topic. It
// is nil while they all have the same filter.
func (r *Reader) Rivals(group, topic string) (want func(message.Properties) bool, err error) {
	filters := r.consuming.replica.PullTerms(fsm.GroupQueue{Group: group, Topic: topic}, "", false).Filters
	if filters == nil {
		return nil, nil
	}
	rivals, err := r.compileRivals(filters)
	return rivals.want, err
}

type rivalFilters []*compiledFilter

func (r *Reader) compileRivals(filters []fsm.Filter) (rivals rivalFilters, err error) {
	for _, f := range filters {
		// One that does not compile wants nothing: its member's requests all fail.
		rival, err := r.consuming.filters.get(filterText{f.Type, f.Expression}, r.conn.Notes)
		if errors.Is(err, errNoFilterMemory) {
			return nil, err
		} else if err == nil {
			rivals = append(rivals, rival)
		}
	}
	return rivals, nil
}

func (rivals rivalFilters) want(properties message.Properties) bool {
	return slices.ContainsFunc(rivals, func(f *compiledFilter) bool { return f.wants(properties) })
}

func (f *compiledFilter) wants(properties message.Properties) bool {
	return f.match == nil || f.match(properties)
}
