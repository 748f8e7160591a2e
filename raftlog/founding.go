package raftlog

import (
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/keelmq/keelmq/internal/pause"
)

// listenBeforeFounding is how long a blank node whose peers are only itself waits for
// the call of a group that has grown from it. Such a group calls all the time.
const listenBeforeFounding = 1500 * time.Millisecond

// A blank node is either called by a group or founds one, never both.
const (
	undecided int32 = iota
	called
	founding
)

// founder creates the group on a blank node, unless an existing group calls it first.
type founder struct {
	life    *lifetime
	logger  hclog.Logger
	name    string
	peers   map[string]string
	dialer  *dialer
	raft    *atomic.Pointer[raft.Raft]
	self    *ownIdentity
	storage *storage

	// origin matters while the node has no group. It leaves undecided at most once.
	origin atomic.Int32
}

// heedCall keeps a blank node from founding once a group has called it. It reports
// false if it is too late, and the founding has not finished.
func (f *founder) heedCall(h *hello) bool {
	if f.self.group() != "" || !f.self.isExpectedBy(h) {
		return true
	}
	f.origin.CompareAndSwap(undecided, called)
	return f.origin.Load() == called
}

// checkPeers refuses flags under which this node could never reach its group.
func (g *Group) checkPeers() error {
	members := g.config.members()
	if len(members) > 1 && g.opts.Port == nil {
		return fmt.Errorf("the data folder %s belongs to a group of %d members: start it with their --peers", g.opts.Dir, len(members))
	}
	if len(members) > 1 && len(g.opts.Peers) == 1 {
		g.logger.Warn("--peers names only this node: add the other members, so that it finds them if its folder is lost or damaged")
	}
	for name := range g.opts.Peers {
		if len(members) > 0 && !slices.ContainsFunc(members, hasName(name)) {
			g.logger.Warn("--peers names a node that is not a member: take it in with keelmq member add", "name", name)
		}
	}
	return nil
}

// run creates the group if this node has the lowest name and every peer
// answers that it is blank, unless a group calls it first. Any other blank node waits to be called by a leader.
func (f *founder) run() {
	if f.self.group() != "" {
		return
	}
	if f.storage.log.Last().Index == 0 {
		names := slices.Sorted(maps.Keys(f.peers))
		if len(names) > 0 && names[0] != f.name {
			f.logger.Info("the data folder is blank: waiting to be taken into the group")
			return
		}
		if len(names) == 1 {
			pause.For(f.life.ctx, listenBeforeFounding)
		}
		servers := f.awaitBlankPeers(names)
		if f.life.ctx.Err() != nil {
			return
		}
		if servers != nil {
			f.origin.CompareAndSwap(undecided, founding)
		}
		if servers == nil || f.origin.Load() != founding {
			f.logger.Info("the data folder is blank but the group exists: waiting to be taken in")
			return
		}
		if err := await(f.life.ctx, f.raft.Load().BootstrapCluster(raft.Configuration{Servers: servers})); err != nil {
			f.life.cancel(fmt.Errorf("founding the group: %w", err))
			return
		}
		f.logger.Info("founded the group", "members", len(servers))
	}
	// Only now can the node talk to its peers, so a crash before this left no trace there.
	_, _ = f.self.join(randomName()) // a failure stops the node
}

// awaitBlankPeers returns the founding members, or nil if a group exists already.
func (f *founder) awaitBlankPeers(names []string) []raft.Server {
	for round := 1; f.origin.Load() == undecided; round++ {
		servers := []raft.Server{f.self.server()}
		for _, name := range names[min(1, len(names)):] {
			w, err := f.dialer.probe(raft.Server{ID: raft.ServerID(name)})
			switch {
			case err == nil && w.Group != "":
				return nil
			case err == nil:
				servers = append(servers, raft.Server{ID: w.ID, Address: addressOf(w.ID, f.peers[name])})
			case round%500 == 50:
				f.logger.Warn("a new group forms only when all its members are up", "waiting for", name, "error", err)
			}
		}
		if len(servers) >= len(names) {
			return servers
		}
		if !pause.For(f.life.ctx, 20*time.Millisecond) {
			break
		}
	}
	return nil
}
