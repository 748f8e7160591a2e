package raftlog

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

// A member that comes back from an older copy of its folder has forgotten entries
// that it acknowledged, and maybe a vote. Every handshake tells each side how far
// the other has seen it, and each judges itself: its own state is then never older
// than the sighting, so a member that is merely quick raises no alarm.

// maxInquiry, with the travel to it, bounds what a peer that hangs adds to a start.
const maxInquiry = 300 * time.Millisecond

var errRolledBack = errors.New("it has lost what it acknowledged, and is joining anew")

// rollbackCheck compares this node with what its peers have seen of it. It disowns
// the node's ID before the handshake that revealed a rollback ends.
type rollbackCheck struct {
	logger  hclog.Logger
	raft    *atomic.Pointer[raft.Raft]
	self    *ownIdentity
	storage *storage

	// rolledBack wakes rejoinLoop.
	rolledBack chan struct{}
}

// checkSighting returns errRolledBack if a peer has seen this member further ahead.
func (r *rollbackCheck) checkSighting(id, witness raft.ServerID, seen sighting) error {
	if !r.self.speaksAs(id) {
		return errRolledBack
	}
	if r.raft.Load() == nil {
		return nil // its log is not open, and it takes no part yet
	}
	// The log comes first: a leader that truncates it has raised the term by then.
	log := r.storage.log.Last().Reach()
	p := r.storage.votes.current()
	// A node in doubt votes as if it still had what it cut off: see doubt.go.
	if !seen.isAheadOf(p.term, log) || p.reached.Compare(log) > 0 && !seen.isAheadOf(p.term, p.reached) {
		return nil
	}
	earlier := r.self.disowned.Swap(&id)
	if earlier == nil || *earlier != id {
		r.logger.Error("the data folder has gone back in time, as after restoring a snapshot: joining as a new member, without a vote until caught up",
			"term", p.term, "last", log.Index, "seen by", nameOf(witness), "in term", seen.Term, "at", max(seen.Match, seen.Held))
		signal(r.rolledBack)
	}
	return errRolledBack
}

// rejoinLoop gives a member that was rolled back a new ID. It keeps its log, which
// is one that it really had. The leader then replaces it as it does a wiped node.
func (g *Group) rejoinLoop() {
	for {
		select {
		case <-g.rollback.rolledBack:
			_ = g.fail(g.rejoin())
		case <-g.ctx.Done():
			return
		}
	}
}

func (g *Group) rejoin() error {
	g.inbox.gate.Lock()
	defer g.inbox.gate.Unlock()
	if g.self.speaksAs(g.self.id()) {
		return nil
	}
	if err := g.raft.Load().Shutdown().Error(); err != nil {
		return err
	}
	g.views.update(func(l *local) { l.caughtUp = false })
	if err := g.self.becomeNew(); err != nil {
		return err
	}
	return g.startRaft()
}

// inquire shakes hands with every member before this one first votes, so that
// whoever is up can tell it that it was rolled back.
func (g *Group) inquire() {
	var asked sync.WaitGroup
	for _, member := range g.config.members() {
		if member.ID == g.self.id() {
			continue
		}
		asked.Go(func() {
			ctx, cancel := context.WithTimeout(g.ctx, maxInquiry+g.timing.travelTo(member.ID))
			defer cancel()
			if c, _, err := g.dialer.dial(ctx, member, channelProbe, hello{}); err == nil {
				c.Close()
			}
		})
	}
	asked.Wait()
}
