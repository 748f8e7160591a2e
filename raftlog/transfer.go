package raftlog

import (
	"context"
	"errors"
	"fmt"

	"github.com/hashicorp/raft"
)

// closeEnough is how many entries a member may lack and still count as caught up.
const closeEnough = 16

// ErrNoSuccessor means that no other member could take over now.
var ErrNoSuccessor = errors.New("no other voter is up, caught up and staying")

// Transfer hands the leadership to the named member, or to the best one, and
// returns who leads afterwards. Every proposal is either committed first or
// turned away as not proposed. If it fails, this node goes on leading.
//
// The library's own transfer is not used: losing the leadership during it can
// leave later terms refusing all writes.
func (l *Leadership) Transfer(to string) (string, error) {
	g := l.group
	g.changeMu.Lock()
	defer g.changeMu.Unlock()
	if l.ctx.Err() != nil {
		return "", ErrNotProposed
	}
	if to == g.opts.Name {
		return to, l.Barrier()
	}
	target, err := l.awaitSuccessor(to)
	if err != nil {
		return "", err
	}

	l.pause(true)
	if err := l.flushTo(target); err != nil {
		l.pause(false)
		return "", err
	}
	g.views.update(func(local *local) {
		local.handover = true
		l.end()
	})
	defer g.views.update(func(local *local) { local.handover = false })
	ctx, cancel := context.WithTimeout(g.ctx, 2*g.timing.settleTime())
	defer cancel()
	if err := call(ctx, &g.dialer, target, msgCampaign, &l.term, &struct{}{}); err != nil {
		return "", fmt.Errorf("%s did not take over: %w", nameOf(target.ID), err)
	}
	v, err := g.Await(ctx, func(v *View) bool { return v.Term > l.term && v.Leader != "" })
	if err != nil {
		return "", fmt.Errorf("%s did not win the election in time", nameOf(target.ID))
	}
	return v.Leader, nil
}

// pause makes submissions wait instead of being proposed, or ends that.
func (l *Leadership) pause(paused bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.paused = paused
	l.work.Signal()
}

// flushTo waits until the entries in flight are answered, and the successor has
// them. The leadership still stands meanwhile, however slow the disk: once it has
// ended, it and the relaying nodes wait for an outcome only briefly.
func (l *Leadership) flushTo(target raft.Server) error {
	g := l.group
	l.drain()
	ctx, cancel := context.WithTimeout(l.ctx, 2*g.timing.settleTime())
	defer cancel()
	for changed := g.followers.changed(); ctx.Err() == nil; changed = g.followers.changed() {
		f := g.followers.get(target.ID, l.term)
		if f.match >= g.log.Last().Index {
			return nil
		}
		if f.watches == 0 {
			break
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	if l.ctx.Err() != nil {
		return ErrNotProposed
	}
	return fmt.Errorf("%s did not receive the last entries in time", nameOf(target.ID))
}

// awaitSuccessor gives a member that has just started, or a leadership that
// has, a moment to be seen.
func (l *Leadership) awaitSuccessor(name string) (raft.Server, error) {
	g := l.group
	ctx, cancel := context.WithTimeout(l.ctx, g.timing.settleTime())
	defer cancel()
	for {
		changed, last := g.followers.changed(), g.log.Last().Index
		var best raft.Server
		var bestMatch uint64
		possible := false
		for _, voter := range g.config.voters() {
			if voter.ID == g.self.id() || name != "" && name != nameOf(voter.ID) {
				continue
			}
			f := g.followers.get(voter.ID, l.term)
			possible = possible || name != "" || !f.draining && f.phase != PhaseUnreachable
			if f.fit(last) && f.match > bestMatch {
				best, bestMatch = voter, f.match
			}
		}
		switch {
		case best.ID != "":
			return best, nil
		case !possible && name != "":
			return best, fmt.Errorf("the group has no voter named %.80q", name)
		case !possible:
			return best, ErrNoSuccessor
		}
		select {
		case <-changed:
		case <-ctx.Done():
			if l.ctx.Err() != nil {
				return best, ErrNotProposed
			}
			if name != "" {
				return best, fmt.Errorf("%s is down, behind or stopping", name)
			}
			return best, ErrNoSuccessor
		}
	}
}

// Drain announces that this node is about to stop: it leaves the routes, and
// others are preferred as leader.
func (g *Group) Drain() { g.views.update(func(l *local) { l.draining = true }) }
