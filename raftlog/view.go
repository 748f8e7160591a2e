package raftlog

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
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

	role     raft.RaftState
	leader   raft.Server // as the library knows it, in touch or not
	stalled  bool
	draining bool
	full     bool // the leader sends no entries, for want of room here
	changed  chan struct{}
}

// Changed is closed when a newer View exists.
func (v *View) Changed() <-chan struct{} { return v.changed }

// serves reports whether the node is ready and not about to stop.
func (v *View) serves() bool { return v.Ready && !v.draining }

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
func (g *Group) View() *View { return g.views.current() }

// viewer publishes the Views, and starts and ends the Leaderships that they show. A
// published View never changes, and there is at most one Leadership at a time.
type viewer struct {
	life            *lifetime
	logger          hclog.Logger
	dir             string
	name            string
	config          *configuration
	raft            *atomic.Pointer[raft.Raft]
	self            *ownIdentity
	stats           *stats
	storage         *storage
	timing          timing
	startLeadership func(term uint64) *Leadership

	events chan raft.Observation
	view   atomic.Pointer[View]
	// mu is held while a view is made. It may be taken with the gate held.
	mu    sync.Mutex
	local local
}

func (vw *viewer) current() *View { return vw.view.Load() }

// Await returns the first view, from the current one on, that satisfies want.
func (g *Group) Await(ctx context.Context, want func(*View) bool) (*View, error) {
	return g.views.await(ctx, want)
}

func (vw *viewer) await(ctx context.Context, want func(*View) bool) (*View, error) {
	for {
		v := vw.current()
		if want(v) {
			return v, nil
		}
		select {
		case <-v.changed:
		case <-ctx.Done():
			return v, ctx.Err()
		case <-vw.life.ctx.Done():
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

// run treats the library's events as hints only: it drops them when busy.
func (vw *viewer) run() {
	tick := time.NewTicker(vw.timing.pingInterval())
	defer tick.Stop()
	for stopped := false; !stopped; {
		changed := vw.storage.replica.Changed()
		vw.update(nil)
		select {
		case <-vw.events:
		case <-changed:
		case <-tick.C:
		case <-vw.life.ctx.Done():
			stopped = true
		}
	}
	vw.update(nil)
}

// update applies change, if any, and publishes a new view if anything differs.
func (vw *viewer) update(change func(*local)) {
	vw.mu.Lock()
	defer vw.mu.Unlock()
	l, r, old := &vw.local, vw.raft.Load(), vw.current()
	if change != nil {
		change(l)
	}
	v := View{Silent: l.silent, full: l.full, draining: l.draining, stalled: l.stalled && len(vw.config.voters()) > 1, changed: old.changed}
	for again := true; again; again = v.Term != r.CurrentTerm() {
		v.Term, v.role = r.CurrentTerm(), r.State()
		v.leader.Address, v.leader.ID = r.LeaderWithID()
	}
	stopped := vw.life.ctx.Err() != nil
	leading := v.role == raft.Leader && !v.stalled && !stopped

	if l.leadership != nil && (!leading || l.leadership.term != v.Term || l.leadership.ctx.Err() != nil) {
		l.leadership.end()
		l.leadership = nil
	}
	if leading && l.leadership == nil && !l.handover {
		l.leadership = vw.startLeadership(v.Term)
	}
	if l.leadership != nil && l.leadership.active.Load() {
		v.Leadership, l.caughtUp, l.full = l.leadership, true, false
	}
	if leading || v.leader.ID != vw.self.id() && l.lost != v.Term && !stopped {
		v.Leader = nameOf(v.leader.ID)
	}

	if v.Leader != "" && l.counted != v.Term {
		l.counted = v.Term
		vw.stats.elections.Inc()
	}
	switch {
	case v.Leader != "":
		l.leaderlessSince = time.Time{}
	case l.leaderlessSince.IsZero():
		l.leaderlessSince = time.Now()
	case time.Since(l.leaderlessSince) > Patience:
		l.caughtUp = false
	}
	v.Ready = l.caughtUp && vw.config.isVoter() && !v.stalled && !stopped

	if v != *old {
		v.changed = make(chan struct{})
		vw.view.Store(&v)
		close(old.changed)
		vw.logChange(old, &v)
	}
}

func (vw *viewer) logChange(old, v *View) {
	if v.full && !old.full {
		vw.logger.Error("the disk is full: this node takes no part until there is room", "folder", vw.dir)
	}
	switch {
	case vw.life.ctx.Err() != nil || v.Leader == old.Leader && (v.Leader == "" || v.Term == old.Term):
	case v.Leader == "":
		vw.logger.Info("lost the leader", "was", old.Leader, "term", old.Term)
	case v.Leader == vw.name:
		vw.logger.Info("leading", "term", v.Term)
	default:
		vw.logger.Info("following", "leader", v.Leader, "term", v.Term)
	}
}

func (vw *viewer) leadsIn(v *View, term uint64) bool { return v.Term == term && v.Leader == vw.name }

// awaitLeadership waits while this node leads a term but takes no proposals yet.
func (vw *viewer) awaitLeadership(ctx context.Context, term uint64) *Leadership {
	if v := vw.current(); v.Term == term && v.Leadership != nil && v.Leadership.ctx.Err() == nil {
		return v.Leadership
	}
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	vw.update(nil)
	v, _ := vw.await(ctx, func(v *View) bool { return !vw.leadsIn(v, term) || v.Leadership != nil })
	if v.Term != term {
		return nil
	}
	return v.Leadership
}
