package raftlog

import (
	"sync"

	"github.com/hashicorp/raft"

	"github.com/keelmq/keelmq/internal/pause"
)

// prover proves that this node still leads, without writing: a majority of the voters
// says, after the question was put, that it has seen no later term. The library's
// VerifyLeader would also count members without a vote.
//
// Rounds are numbered. Each voter has one question open at a time, so one that is
// frozen costs nothing.
type prover struct {
	mu       sync.Mutex
	answered sync.Cond
	round    uint64
	voters   map[raft.ServerID]*witness
}

// witness is a voter's part in the rounds.
type witness struct {
	// confirmed is the last round that had begun before a question that it said yes to.
	confirmed uint64
	asking    bool
}

// prove reports whether this node led at some moment after the call.
func (l *Leadership) prove() bool {
	p, g := &l.prover, l.group
	p.mu.Lock()
	defer p.mu.Unlock()
	p.round++
	for round := p.round; l.ctx.Err() == nil; p.answered.Wait() {
		voters, confirmed := g.config.voters(), 0
		for _, voter := range voters {
			answered := round
			if voter.ID != g.self.id() {
				answered = l.ask(voter)
			}
			if answered >= round {
				confirmed++
			}
		}
		if confirmed > len(voters)/2 {
			return g.raft.Load().CurrentTerm() == l.term
		}
	}
	return false
}

// ask has a voter asked about the latest round, and returns the last one that it
// has confirmed. The caller holds the prover's lock.
func (l *Leadership) ask(voter raft.Server) (confirmed uint64) {
	p := &l.prover
	w := p.voters[voter.ID]
	if w == nil {
		w = new(witness)
		p.voters[voter.ID] = w
	}
	if w.asking || w.confirmed == p.round {
		return w.confirmed
	}
	w.asking = true
	go func(round uint64) {
		var term uint64
		err := call(l.ctx, &l.group.dialer, voter, msgTerm, &struct{}{}, &term)
		yes := err == nil && term <= l.term
		if !yes {
			pause.For(l.ctx, redialInterval)
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		w.asking = false
		if yes {
			w.confirmed = round
		}
		p.answered.Broadcast()
	}(p.round)
	return w.confirmed
}

// abandon wakes a round whose leadership has ended.
func (p *prover) abandon() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.answered.Broadcast()
}

// currentTerm answers a round. A node takes up a term before it votes in it.
func (s *rpcServer) currentTerm(*struct{}) (uint64, error) { return s.raft.Load().CurrentTerm(), nil }
