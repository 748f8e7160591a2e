package consuming

import (
	"errors"
	"runtime"
	"strings"
	"sync"
	"weak"

	"github.com/keelmq/keelmq/broker/filter"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/admission"
	"github.com/keelmq/keelmq/message"
)

// A compiled filter takes up to this much for each byte of its text.
const tagFilterMemory, sqlFilterMemory = 16, 64

var errNoFilterMemory = message.Errorf(message.Busy, "the node has no memory for more filter expressions of this connection")

// compiledFilter is a subscription's filter, ready for queries.
type compiledFilter struct {
	filterText
	tags  []uint32
	match func(message.Properties) bool
}

type filterText struct{ kind, expression string }

var matchesAll = &compiledFilter{}

// CheckSubscription refuses a subscription whose filter cannot be compiled.
func CheckSubscription(subscription fsm.Subscription) error {
	_, err := compile(filterText{subscription.Type, subscription.Expression})
	return err
}

func compile(text filterText) (*compiledFilter, error) {
	f, err := filter.Compile(text.kind, text.expression)
	if err != nil {
		return nil, message.Errorf(message.BadFilter, "%v", err)
	}
	compiled := &compiledFilter{filterText: text, match: f.Match}
	for _, tag := range f.Tags {
		compiled.tags = append(compiled.tags, fsm.TagHash(tag))
	}
	return compiled, nil
}

// filterFor returns the filter of a group's subscription to a topic.
func (r *Reader) filterFor(at groupTopic, subscription fsm.Subscription) (*compiledFilter, error) {
	text := filterText{subscription.Type, subscription.Expression}
	if (text.kind == "" || text.kind == fsm.ExpressionTag) && (text.expression == "" || text.expression == "*") {
		return matchesAll, nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	last, notes := r.filters[at], r.conn.Notes
	if last != nil && last.filterText == text {
		return last, nil
	}
	compiled, err := r.consuming.filters.get(text, notes)
	if errors.Is(err, errNoFilterMemory) {
		// Those that no pull uses any more then go with the next garbage collection.
		for at := range r.filters {
			notes.Return(sizeOfFilterNote(at))
		}
		r.filters = map[groupTopic]*compiledFilter{}
	}
	if err != nil {
		return nil, err
	}
	fits := last != nil || notes.Take(sizeOfFilterNote(at))
	if fits {
		r.filters[groupTopic{strings.Clone(at.group), strings.Clone(at.topic)}] = compiled
	}
	return compiled, nil
}

func sizeOfFilterNote(at groupTopic) int { return admission.NoteMemory + len(at.group) + len(at.topic) }

// sharedFilters lets all pulls with one subscription share its filter. Each stays for as
// long as a pull or a Reader refers to it, at the cost of the connection that compiled it.
type sharedFilters struct {
	mu     sync.Mutex
	byText map[filterText]weak.Pointer[compiledFilter]
}

func (s *sharedFilters) get(text filterText, notes *admission.Allowance) (*compiledFilter, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if compiled := s.byText[text].Value(); compiled != nil {
		return compiled, nil
	}
	text = filterText{strings.Clone(text.kind), strings.Clone(text.expression)}
	compiled, err := compile(text)
	if err != nil {
		return nil, err
	}
	size := admission.NoteMemory + tagFilterMemory*len(text.expression)
	if text.kind == fsm.ExpressionSQL92 {
		size = admission.NoteMemory + sqlFilterMemory*len(text.expression)
	}
	fits := notes.Take(size)
	if !fits {
		return nil, errNoFilterMemory
	}
	if s.byText == nil {
		s.byText = map[filterText]weak.Pointer[compiledFilter]{}
	}
	s.byText[text] = weak.Make(compiled)
	runtime.AddCleanup(compiled, func(text filterText) {
		notes.Return(size)
		s.forget(text)
	}, text)
	return compiled, nil
}

func (s *sharedFilters) forget(text filterText) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byText[text].Value() == nil {
		delete(s.byText, text)
	}
}
