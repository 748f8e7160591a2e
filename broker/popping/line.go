package popping

import (
	"strings"
	"sync"
)

type groupTopic struct{ group, topic string }

// line is what the receives of one group from one topic share. They plan one at a time, but do not wait for
// each other's commits, so it has what is submitted and not yet applied. None of it is needed for safety.
type line struct {
	groupTopic
	// users is guarded by lines.mu.
	users int

	mu sync.Mutex
	// ahead is by queue, and claimed has the messages that are due and on their way to a consumer.
	ahead   map[int32]*lookahead
	claimed map[place]bool
	// admitting counts the messages that are on their way into flight.
	admitting int
	// turns has, for each value of Request.Queue, a slot for the one receive that watches for
	// messages. The others wait for the slot in the order of their arrival.
	turns map[int32]chan struct{}
	// settled, unless nil, is closed when the outcome of a plan is known.
	settled chan struct{}
}

// lookahead is where a cursor will be after some plans.
type lookahead struct {
	next  int64
	plans int
}

type place struct {
	queue  int32
	offset int64
}

// lines has those that are in use.
type lines struct {
	mu      sync.Mutex
	byTopic map[groupTopic]*line
}

func (ls *lines) join(group, topic string) *line {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l := ls.byTopic[groupTopic{group, topic}]
	if l == nil {
		l = &line{
			groupTopic: groupTopic{strings.Clone(group), strings.Clone(topic)},
			ahead:      map[int32]*lookahead{}, claimed: map[place]bool{}, turns: map[int32]chan struct{}{},
		}
		ls.byTopic[l.groupTopic] = l
	}
	l.users++
	return l
}

func (ls *lines) leave(l *line) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if l.users--; l.users == 0 {
		delete(ls.byTopic, l.groupTopic)
	}
}

func (l *line) turn(queue int32) chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.turns[queue] == nil {
		l.turns[queue] = make(chan struct{}, 1)
	}
	return l.turns[queue]
}

// nextSettled returns l.settled. The caller holds l.mu.
func (l *line) nextSettled() <-chan struct{} {
	if l.settled == nil {
		l.settled = make(chan struct{})
	}
	return l.settled
}

// note records a plan that is being submitted. The caller holds l.mu.
func (l *line) note(plan *plan) {
	for _, part := range plan.parts {
		for _, offset := range part.claims {
			l.claimed[place{part.at.Queue, offset}] = true
		}
		if part.admits() {
			if l.ahead[part.at.Queue] == nil {
				l.ahead[part.at.Queue] = &lookahead{}
			}
			part.ahead = l.ahead[part.at.Queue]
			part.ahead.next = part.admission.To
			part.ahead.plans++
			l.admitting += len(part.admission.Messages)
		}
	}
}

// settle undoes note.
func (l *line) settle(plan *plan) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, part := range plan.parts {
		for _, offset := range part.claims {
			delete(l.claimed, place{part.at.Queue, offset})
		}
		if part.admits() {
			l.admitting -= len(part.admission.Messages)
			part.ahead.plans--
			// After a failure the plans that build on this one fail too, so later ones start from the state.
			if (part.ahead.plans == 0 || !part.admitted) && l.ahead[part.at.Queue] == part.ahead {
				delete(l.ahead, part.at.Queue)
			}
		}
	}
	if l.settled != nil {
		close(l.settled)
		l.settled = nil
	}
}
