package raftlog

import "sync"

// PerLeadership holds a service's leader-only state, made anew for each leadership.
type PerLeadership[T any] struct {
	// New makes the state. It must not wait for the log.
	New func(*Leadership) T

	mu         sync.Mutex
	leadership *Leadership
	state      T
}

// Get returns the state for a leadership.
func (p *PerLeadership[T]) Get(l *Leadership) T {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.leadership == l {
		return p.state
	}
	state := p.New(l)
	if l.ctx.Err() == nil { // a latecomer must not displace its successor's
		p.leadership, p.state = l, state
	}
	return state
}
