package admission

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
)

// fairQueue shares memory among holders that wait for it. Small claims go first, so that
// they pass a flood of large ones. One holder at a time may overdraw the limit, so that
// holders of halves cannot wait for each other. Every other time that is the most senior,
// so that none starves. With a limit of zero it thus serves one holder at a time.
type fairQueue struct {
	// busy says, without the lock, that some holder has overdrawn it.
	busy atomic.Bool

	mu          sync.Mutex
	limit, used int
	waiting     []*claim // by size, and then by arrival
	arrivals    uint64
	overdrawn   *holder
	bySeniority bool
}

// holder is one user of a fairQueue.
type holder struct {
	// share changes under the queue's lock, while the holder calls it.
	share int
	// rank is lower for a more senior holder. Among equals, the earliest claim is the most senior.
	rank int64
}

// claim is a holder's wish to have its share grow to size.
type claim struct {
	*holder
	size    int
	arrival uint64
	granted chan struct{}
}

func bySize(a, b *claim) int {
	return cmp.Or(cmp.Compare(a.size, b.size), cmp.Compare(a.arrival, b.arrival))
}

func bySeniority(a, b *claim) int {
	return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.arrival, b.arrival))
}

// takeSpare changes h's share to size if that leaves half of the memory free.
func (q *fairQueue) takeSpare(h *holder, size int) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.used-h.share+size > q.limit/2 || len(q.waiting) > 0 {
		return false
	}
	q.set(h, size)
	return true
}

// take changes h's share to size. It reports false if closed or stopped, which may be
// nil, ended the wait. Either way h must be released in the end.
func (q *fairQueue) take(h *holder, size int, closed, stopped <-chan struct{}) bool {
	q.mu.Lock()
	if size <= h.share {
		q.set(h, size)
		q.mu.Unlock()
		return true
	}
	q.arrivals++
	c := &claim{holder: h, size: size, arrival: q.arrivals, granted: make(chan struct{})}
	at, _ := slices.BinarySearchFunc(q.waiting, c, bySize)
	q.waiting = slices.Insert(q.waiting, at, c)
	q.serve()
	q.mu.Unlock()
	select {
	case <-c.granted:
		return true
	case <-closed:
	case <-stopped:
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.remove(c)
	return false
}

// release gives back all that h has.
func (q *fairQueue) release(h *holder) { q.take(h, 0, nil, nil) }

func (q *fairQueue) set(h *holder, size int) {
	q.used, h.share = q.used-h.share+size, size
	if q.overdrawn == h {
		q.overdrawn = nil
	}
	q.serve()
}

func (q *fairQueue) serve() {
	for len(q.waiting) > 0 {
		next := q.waiting[0]
		if q.used-next.share+next.size > q.limit {
			if q.overdrawn != nil {
				break
			}
			q.bySeniority = !q.bySeniority
			if q.bySeniority {
				next = slices.MinFunc(q.waiting, bySeniority)
			}
			q.overdrawn = next.holder
		}
		q.remove(next)
		q.used, next.share = q.used-next.share+next.size, next.size
		close(next.granted)
	}
	q.busy.Store(q.overdrawn != nil)
}

func (q *fairQueue) remove(c *claim) {
	if at := slices.Index(q.waiting, c); at >= 0 {
		q.waiting = slices.Delete(q.waiting, at, at+1)
	}
}

// Used returns the sum of the shares.
func (q *fairQueue) Used() int64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return int64(q.used)
}

func (q *fairQueue) resize(limit int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.limit = int(limit)
	q.serve()
}

// hasWaiters reports whether any holder waits for memory.
func (q *fairQueue) hasWaiters() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.waiting) > 0
}
