package raftlog

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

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

// heedCall keeps a blank node from founding once a group has called it. It reports
// false if it is too late, and the founding has not finished.
func (g *Group) heedCall(h *hello) bool {
	if g.GroupID() != "" || !g.expectsThisNode(h) {
		return true
	}
	g.origin.CompareAndSwap(undecided, called)
	return g.origin.Load() == called
}

// checkPeers refuses flags under which this node could never reach its group.
func (g *Group) checkPeers() error {
	members := g.members()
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

// found creates the group if this node has the lowest name and every peer
// answers that it is blank, unless a group calls it first. Any other blank node waits to be called by a leader.
func (g *Group) found() {
	if g.GroupID() != "" {
		return
	}
	if g.log.Last().Index == 0 {
		names := slices.Sorted(maps.Keys(g.opts.Peers))
		if len(names) > 0 && names[0] != g.opts.Name {
			g.logger.Info("the data folder is blank: waiting to be taken into the group")
			return
		}
		if len(names) == 1 {
			pause.For(g.ctx, listenBeforeFounding)
		}
		servers := g.awaitBlankPeers(names)
		if g.ctx.Err() != nil {
			return
		}
		if servers == nil || !g.origin.CompareAndSwap(undecided, founding) {
			g.logger.Info("the data folder is blank but the group exists: waiting to be taken in")
			return
		}
		if err := await(g.ctx, g.raft.Load().BootstrapCluster(raft.Configuration{Servers: servers})); err != nil {
			g.cancel(fmt.Errorf("founding the group: %w", err))
			return
		}
		g.logger.Info("founded the group", "members", len(servers))
	}
	// Only now can the node talk to its peers, so a crash before this left no trace there.
	_, _ = g.join(randomName()) // a failure stops the node
}

// awaitBlankPeers returns the founding members, or nil if a group exists already.
func (g *Group) awaitBlankPeers(names []string) []raft.Server {
	for round := 1; g.origin.Load() == undecided; round++ {
		servers := []raft.Server{g.self()}
		for _, name := range names[min(1, len(names)):] {
			w, err := g.probe(raft.Server{ID: raft.ServerID(name)})
			switch {
			case err == nil && w.Group != "":
				return nil
			case err == nil:
				servers = append(servers, raft.Server{ID: w.ID, Address: addressOf(w.ID, g.opts.Peers[name])})
			case round%500 == 50:
				g.logger.Warn("a new group forms only when all its members are up", "waiting for", name, "error", err)
			}
		}
		if len(servers) >= len(names) {
			return servers
		}
		if !pause.For(g.ctx, 20*time.Millisecond) {
			break
		}
	}
	return nil
}

// probe asks who is at a member's address, and checks the name.
func (g *Group) probe(member raft.Server) (welcome, error) {
	ctx, cancel := context.WithTimeout(g.ctx, g.electionTimeout())
	defer cancel()
	c, w, err := g.dial(ctx, member, channelProbe, hello{})
	if err != nil {
		return w, err
	}
	c.Close()
	if nameOf(w.ID) != nameOf(member.ID) {
		return w, fmt.Errorf("the node at %s is named %.80q: check --id and --peers", g.dialAddr(member), nameOf(w.ID))
	}
	return w, nil
}
