package remotingfront

import (
	"runtime"
	"strings"
	"sync"
	"weak"

	"github.com/keelmq/keelmq/broker/filter"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// A compiled filter takes up to this much for each byte of its text.
const tagFilterMemory, sqlFilterMemory = 16, 64

// compiled is a subscription's filter, ready for queries.
type compiled struct {
	filterText
	tags  []uint32
	match func(message.Properties) bool
}

type filterText struct{ kind, expression string }

var matchesAll = &compiled{}

// filters lets all pulls with one subscription share its filter. Each stays for as
// long as a pull or a session refers to it, at the cost of the session that compiled it.
type filters struct {
	mu     sync.Mutex
	byText map[filterText]weak.Pointer[compiled]
}

// filterFor returns the filter of a group's subscription to a topic.
func (s *session) filterFor(at groupTopic, sub fsm.Subscription) (*compiled, error) {
	text := filterText{sub.Type, sub.Expression}
	if (text.kind == "" || text.kind == remoting.ExpressionTag) && (text.expression == "" || text.expression == "*") {
		return matchesAll, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	last := s.filters[at]
	if last != nil && last.filterText == text {
		return last, nil
	}
	c, err := s.sharedFilter(text)
	if err != nil {
		return nil, err
	}
	if last != nil || s.notes.Take(sizeOfFilterNote(at)) {
		s.filters[groupTopic{strings.Clone(at.group), strings.Clone(at.topic)}] = c
	}
	return c, nil
}

func sizeOfFilterNote(at groupTopic) int { return noteMemory + len(at.group) + len(at.topic) }

// sharedFilter is called with s.mu held.
func (s *session) sharedFilter(text filterText) (*compiled, error) {
	all := &s.room.filters
	all.mu.Lock()
	defer all.mu.Unlock()
	if c := all.byText[text].Value(); c != nil {
		return c, nil
	}
	text = filterText{strings.Clone(text.kind), strings.Clone(text.expression)}
	f, err := filter.Compile(text.kind, text.expression)
	if err != nil {
		return nil, message.Errorf(message.BadFilter, "%v", err)
	}
	size, notes := noteMemory+tagFilterMemory*len(text.expression), s.notes
	if text.kind == remoting.ExpressionSQL92 {
		size = noteMemory + sqlFilterMemory*len(text.expression)
	}
	if !notes.Take(size) {
		// Those that no pull uses any more then go with the next garbage collection.
		for at := range s.filters {
			notes.Return(sizeOfFilterNote(at))
		}
		s.filters = map[groupTopic]*compiled{}
		return nil, message.Errorf(message.Busy, "the node has no memory for more filter expressions of this connection")
	}
	c := &compiled{filterText: text, match: f.Match}
	for _, tag := range f.Tags {
		c.tags = append(c.tags, fsm.TagHash(tag))
	}
	if all.byText == nil {
		all.byText = map[filterText]weak.Pointer[compiled]{}
	}
	all.byText[text] = weak.Make(c)
	runtime.AddCleanup(c, func(text filterText) {
		notes.Return(size)
		all.forget(text)
	}, text)
	return c, nil
}

func (f *filters) forget(text filterText) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.byText[text].Value() == nil {
		delete(f.byText, text)
	}
}
