package remoting

import (
	"cmp"
	"slices"
	"sync"
)

// pool shares memory among the frames that are being read. Small frames go first,
// so that they pass a flood of large ones. One frame at a time may overdraw it, so
// that half-read frames cannot wait for each other. Every other time that is the one
// that has waited longest, so that none starves.
type pool struct {
	mu          sync.Mutex
	limit, used int
	waiting     []*claim // by the size of the frame
	tickets     uint64
	overdrawn   *account
	byAge       bool
}

// claim is a wish for more of a pool.
type claim struct {
	account     *account
	more, frame int
	ticket      uint64
	granted     chan struct{}
}

// spare changes a's share to size if that leaves half of the pool free.
func (p *pool) spare(a *account, size int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.used-a.share+size > p.limit/2 || len(p.waiting) > 0 {
		return false
	}
	p.set(a, size)
	return true
}

// take changes a's share to size. It reports false if the connection ended while it waited.
func (p *pool) take(a *account, size int) bool {
	p.mu.Lock()
	if size <= a.share {
		p.set(a, size)
		p.mu.Unlock()
		return true
	}
	p.tickets++
	c := &claim{account: a, more: size - a.share, frame: size, ticket: p.tickets, granted: make(chan struct{})}
	at, _ := slices.BinarySearchFunc(p.waiting, c, func(a, b *claim) int {
		return cmp.Or(cmp.Compare(a.frame, b.frame), cmp.Compare(a.ticket, b.ticket))
	})
	p.waiting = slices.Insert(p.waiting, at, c)
	p.serve()
	p.mu.Unlock()
	select {
	case <-c.granted:
		return true
	case <-a.conn.done:
		p.mu.Lock()
		defer p.mu.Unlock()
		p.waiting = slices.DeleteFunc(p.waiting, func(other *claim) bool { return other == c })
		return false
	}
}

func (p *pool) set(a *account, size int) {
	if p.overdrawn == a {
		p.overdrawn = nil
	}
	p.used, a.share = p.used-a.share+size, size
	p.serve()
}

func (p *pool) serve() {
	for len(p.waiting) > 0 {
		next := p.waiting[0]
		if p.used+next.more > p.limit {
			if p.overdrawn != nil {
				return
			}
			if p.byAge = !p.byAge; p.byAge {
				next = slices.MinFunc(p.waiting, func(a, b *claim) int { return cmp.Compare(a.ticket, b.ticket) })
			}
			p.overdrawn = next.account
		}
		at := slices.Index(p.waiting, next)
		p.waiting = slices.Delete(p.waiting, at, at+1)
		p.used += next.more
		next.account.share += next.more
		close(next.granted)
	}
}

// short reports whether any frame waits for memory.
func (p *pool) short() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.waiting) > 0
}
