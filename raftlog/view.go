package raftlog

import (
	"context"
	"time"

	"github.com/hashicorp/raft"
)

// Patience is how long a node without a leader still counts as ready, and holds
// its clients' requests. It is just under the 3 s that clients give a send.
const Patience = 2500 * time.Millisecond

// View is what this node knows of the leadership at one moment.
type View struct {
	Term uint64
	// Leader is the name of the leader that this node is in touch with, if any.
	Leader string
	// Leadership is set while this node leads and takes proposals.
	Leadership *Leadership
	// Ready means that the node is a voter that has caught up, and has not been
	// without a leader for longer than Patience.
	Ready bool
	// Silent is the last term whose leader fell silent, as opposed to stepping
	// down: what was sent to that leader will not be answered.
	Silent uint64

	role    raft.RaftState
	leader  raft.Server // as the library knows it, in touch or not
	stalled bool
	full    bool // the leader sends no entries, for want of room here
	changed chan struct{}
}

// Changed is closed when a newer View exists.
func (v *View) Changed() <-chan struct{} { return v.changed }

// local is what goes into a View besides the library's state.
type local struct {
	lost     uint64 // the term whose leader cannot be watched
	silent   uint64
	counted  uint64 // the last term that counted as an election
	stalled  bool
	full     bool
	caughtUp bool
	draining bool
	// leadership is the current one, which is published once it is active.
	leadership *Leadership
	// handover keeps a new leadership from starting.
	handover        bool
	leaderlessSince time.Time
}

// View returns the current view.
func (g *Group) View() *View { return g.view.Load() }

// Await returns the first view, from the current one on, that satisfies want.
func (g *Group) Await(ctx context.Context, want func(*View) bool) (*View, error) {
	for {
		v := g.View()
		if want(v) {
			return v, nil
		}
		select {
		case <-v.changed:
		case <-ctx.Done():
			return v, ctx.Err()
		case <-g.ctx.Done():
			return v, errClosed
		}
	}
}

// Lead calls run for each of this node's leaderships, one at a time, until the
// node stops. run must return when the leadership's context ends.
func (g *Group) Lead(run func(*Leadership)) {
	var last *Leadership
	for {
		v, err := g.Await(g.ctx, func(v *View) bool { return v.Leadership != nil && v.Leadership != last })
		if err != nil {
			return
		}
		last = v.Leadership
		run(last)
	}
}

// viewLoop treats the library's events as hints only: it drops them when busy.
func (g *Group) viewLoop() {
	tick := time.NewTicker(g.pingInterval())
	defer tick.Stop()
	for stopped := false; !stopped; {
		changed := g.replica.Changed()
		g.update(nil)
		select {
		case <-g.events:
		case <-changed:
		case <-tick.C:
		case <-g.ctx.Done():
			stopped = true
		}
	}
	g.update(nil)
}

// update applies change, if any, and publishes a new view if anything differs.
func (g *Group) update(change func(*local)) {
	g.viewMu.Lock()
	defer g.viewMu.Unlock()
	l, r, old := &g.local, g.raft.Load(), g.View()
	if change != nil {
		change(l)
	}
	v := View{Silent: l.silent, full: l.full, stalled: l.stalled && len(g.voters()) > 1, changed: old.changed}
	for again := true; again; again = v.Term != r.CurrentTerm() {
		v.Term, v.role = r.CurrentTerm(), r.State()
		v.leader.Address, v.leader.ID = r.LeaderWithID()
	}
	stopped := g.ctx.Err() != nil
	leading := v.role == raft.Leader && !v.stalled && !stopped

	if l.leadership != nil && (!leading || l.leadership.term != v.Term || l.leadership.ctx.Err() != nil) {
		l.leadership.end()
		l.leadership = nil
	}
	if leading && l.leadership == nil && !l.handover {
		l.leadership = g.startLeadership(v.Term)
	}
	if l.leadership != nil && l.leadership.active.Load() {
		v.Leadership, l.caughtUp, l.full = l.leadership, true, false
	}
	if leading || v.leader.ID != g.ownID() && l.lost != v.Term && !stopped {
		v.Leader = nameOf(v.leader.ID)
	}

	if v.Leader != "" && l.counted != v.Term {
		l.counted = v.Term
		g.stats.elections.Inc()
	}
	switch {
	case v.Leader != "":
		l.leaderlessSince = time.Time{}
	case l.leaderlessSince.IsZero():
		l.leaderlessSince = time.Now()
	case time.Since(l.leaderlessSince) > Patience:
		l.caughtUp = false
	}
	v.Ready = l.caughtUp && g.isVoter() && !v.stalled && !stopped

	if v != *old {
		v.changed = make(chan struct{})
		g.view.Store(&v)
		close(old.changed)
		g.logChange(old, &v)
	}
}

func (g *Group) logChange(old, v *View) {
	if v.full && !old.full {
		g.logger.Error("the disk is full: this node takes no part until there is room", "folder", g.opts.Dir)
	}
	switch {
	case g.ctx.Err() != nil || v.Leader == old.Leader && (v.Leader == "" || v.Term == old.Term):
	case v.Leader == "":
		g.logger.Info("lost the leader", "was", old.Leader, "term", old.Term)
	case v.Leader == g.opts.Name:
		g.logger.Info("leading", "term", v.Term)
	default:
		g.logger.Info("following", "leader", v.Leader, "term", v.Term)
	}
}

func (g *Group) leadsIn(v *View, term uint64) bool { return v.Term == term && v.Leader == g.opts.Name }

// awaitLeadership waits while this node leads a term but takes no proposals yet.
func (g *Group) awaitLeadership(term uint64) *Leadership {
	ctx, cancel := context.WithTimeout(g.ctx, Patience)
	defer cancel()
	g.update(nil)
	v, _ := g.Await(ctx, func(v *View) bool { return !g.leadsIn(v, term) || v.Leadership != nil })
	if v.Term != term {
		return nil
	}
	return v.Leadership
}
