package consuming

import (
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/admission"
	"github.com/keelmq/keelmq/message"
)

// Filter is a subscription's filter, for another subject. It stays shared, and charged for, while it is kept.
type Filter struct {
	// Tags and Match are those of fsm.Query.
	Tags  []uint32
	Match func(message.Properties) bool

	shared *compiledFilter
}

// Filter returns the filter of a group's subscription to a topic, at the connection's cost.
func (r *Reader) Filter(group, topic string, subscription fsm.Subscription) (Filter, error) {
	compiled, err := r.filterFor(groupTopic{group, topic}, subscription)
	if err != nil {
		return Filter{}, err
	}
	return Filter{Tags: compiled.tags, Match: compiled.match, shared: compiled}, nil
}

// Notes returns the memory for what is kept about the connection.
func (r *Reader) Notes() *admission.Allowance { return r.conn.Notes }
