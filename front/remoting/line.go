package remotingfront

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
)

// line gives out turns, one at a time. Every other turn goes to the oldest session,
// since connections that do not read are closed and so stay young. The rest go in
// order of arrival, so that none starves.
type line struct {
	busy atomic.Bool

	mu      sync.Mutex
	waiting []ticket
	byAge   bool
}

type ticket struct {
	born int64
	turn chan struct{}
}

// join returns a channel that is closed when it is the turn of the session born at
// that time. The caller must leave, whether its turn came or not.
func (l *line) join(born int64) chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	t := ticket{born, make(chan struct{})}
	if l.busy.Swap(true) {
		l.waiting = append(l.waiting, t)
	} else {
		close(t.turn)
	}
	return t.turn
}

func (l *line) leave(turn chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.remove(turn) {
		return
	}
	if len(l.waiting) == 0 {
		l.busy.Store(false)
		return
	}
	next := l.waiting[0]
	if l.byAge = !l.byAge; l.byAge {
		next = slices.MinFunc(l.waiting, func(a, b ticket) int { return cmp.Compare(a.born, b.born) })
	}
	l.remove(next.turn)
	close(next.turn)
}

func (l *line) remove(turn chan struct{}) (found bool) {
	before := len(l.waiting)
	l.waiting = slices.DeleteFunc(l.waiting, func(t ticket) bool { return t.turn == turn })
	return len(l.waiting) < before
}
