package pending

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
)

const (
	// A page ends after maxListed messages, maxListedBytes of their text, or pageTime.
	maxListed      = 1000
	maxListedBytes = 1 << 20
	pageTime       = 500 * time.Millisecond
	// timersAtOnce is how many timers a search takes from the state at a time.
	timersAtOnce = 4096
)

// search walks one page of the pending records. It works on a snapshot, so Commit goes on meanwhile.
type search struct {
	source  *Pending
	filter  Filter
	pending *fsm.Pending
	records *fsm.Records
	// position is where the filter's ID points if that is an offset ID, and otherwise -1.
	position int64
	// last is the last record looked at.
	last     fsm.Handle
	deadline time.Time
	page     Page
}

func (p *Pending) search(query Query) *search {
	s := &search{
		source: p, filter: query.Filter, pending: p.replica.Pending(), records: p.replica.Records(), position: -1, deadline: time.Now().Add(pageTime),
	}
	if query.After != nil {
		s.last = fsm.Handle{Due: max(query.After.Due, 0), Position: query.After.Position}
	}
	if _, position, err := message.ParseMessageID(query.Filter.ID); err == nil {
		s.position = position
	}
	last := p.replica.Log().Last()
	s.page.End = cmp.Or(query.End, last.End())
	return s
}

// pause ends the page after the last record looked at.
func (s *search) pause() {
	s.page.Next = &Cursor{Due: s.last.Due, Position: s.last.Position}
}

// goesOn ends the page once its time is up.
func (s *search) goesOn() bool {
	if time.Now().After(s.deadline) {
		s.pause()
	}
	return s.page.Next == nil
}

// halves calls visit with each half message that the state cannot rule out, until the page ends.
func (s *search) halves(visit func(h fsm.Half, certain bool)) {
	if s.last.Due > 0 {
		return
	}
	s.pending.Halves(s.last.Position, func(h fsm.Half, owner *fsm.Owner) bool {
		ruledOut := s.filter.Group != "" && h.Group != s.filter.Group || owner.ID != 0 && !s.wantsTopic(owner.Topic)
		if ruledOut || h.Position >= s.page.End {
			return true
		}
		s.last = h.Handle
		visit(h, !s.readsAll() && (owner.ID != 0 || s.filter.Topic == ""))
		return s.goesOn()
	})
}

// timers is halves for the timers. visit may also stop it by returning false.
func (s *search) timers(visit func(h fsm.Handle, certain bool) bool) {
	for s.page.Next == nil {
		timers := s.pending.Soonest(s.last, timersAtOnce, s.wantsTimersOf)
		for _, t := range timers {
			s.last = t.Handle
			if t.Position < s.page.End && !visit(t.Handle, s.knowsTimersOf(t.Owner)) || !s.goesOn() {
				return
			}
		}
		if len(timers) < timersAtOnce {
			return
		}
	}
}

// readsAll reports whether the filter asks for something that only the records themselves tell.
func (s *search) readsAll() bool {
	return s.filter.Key != "" || s.filter.ID != "" || s.filter.Damaged
}

func (s *search) wantsTopic(topic string) bool {
	return s.filter.Topic == "" || s.filter.Topic == topic
}

func (s *search) wantsTimersIn(topic string) bool {
	group, isRetry := strings.CutPrefix(topic, message.RetryTopicPrefix)
	return s.wantsTopic(topic) && (s.filter.Group == "" || isRetry && group == s.filter.Group)
}

func (s *search) wantsTimersOf(owner *fsm.Owner) bool {
	return owner.ID == 0 || s.wantsTimersIn(owner.Topic)
}

// knowsTimersOf reports whether a wanted owner's timers match without being read.
func (s *search) knowsTimersOf(owner uint32) bool {
	return !s.readsAll() && (owner != 0 || s.filter.Topic == "" && s.filter.Group == "")
}

// read returns a record, or its remains, if it is still pending and matches.
func (s *search) read(h fsm.Handle) (record message.Record, damaged, matches bool) {
	record, damaged, err := s.source.Inspect(s.records, h)
	f := &s.filter
	switch {
	case err != nil, f.Damaged && !damaged, !s.wantsTopic(record.Topic), h.Due > 0 && !s.wantsTimersIn(record.Topic):
	case f.Key != "" && !slices.Contains(strings.Split(record.Properties.Get(message.PropertyKeys), " "), f.Key):
	case f.ID != "" && h.Position != s.position && record.Properties.Get(message.PropertyUniqueKey) != f.ID:
	default:
		matches = true
	}
	return record, damaged, matches
}

// countLaterTimers counts the wanted timers after the last one looked at, without a walk through them.
func (s *search) countLaterTimers() (count int) {
	s.pending.OwnersByTime(func(owner fsm.Owner) bool {
		if !s.wantsTimersOf(&owner) {
			return true
		}
		count += owner.Timers
		s.pending.Timers(fsm.Handle{Owner: owner.ID}, func(t fsm.Timer) bool {
			if t.Compare(s.last) > 0 {
				return false
			}
			count--
			return true
		})
		return true
	})
	return count
}
