package raftlog

import (
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/pause"
)

const manageInterval = 10 * time.Millisecond

func hasID(id raft.ServerID) func(raft.Server) bool {
	return func(s raft.Server) bool { return s.ID == id }
}

// MemberNames returns the members' names, sorted.
func (g *Group) MemberNames() (names []string) {
	for _, member := range g.config.members() {
		names = append(names, nameOf(member.ID))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Alone reports whether the group has no other member.
func (g *Group) Alone() bool { return len(g.config.members()) <= 1 }

// manageMembers keeps the membership and the table of serving nodes true, for as
// long as the leadership lasts.
func (l *Leadership) manageMembers() {
	started := time.Now()
	for {
		changed := l.group.followers.changed()
		// A new leader gives its followers time to call before it unlists them.
		l.listNodes(time.Since(started) > l.group.timing.settleTime())
		locked := l.group.changeMu.TryLock()
		if locked {
			l.raiseLevel()
			step := l.nextStep()
			if step != nil {
				_ = await(l.ctx, step) // a step that failed is found again
			}
			l.group.changeMu.Unlock()
		}
		select {
		case <-changed:
		case <-time.After(l.group.timing.pingInterval()):
		case <-l.ctx.Done():
		}
		if !pause.For(l.ctx, manageInterval) {
			return
		}
	}
}

func (l *Leadership) listNodes(settled bool) {
	g := l.group
	listed := g.replica.ListedNodes()
	nodes := map[string]string{}
	for _, member := range g.config.members() {
		name, f := nameOf(member.ID), g.followers.get(member.ID, l.term)
		switch {
		case member.ID == g.self.id():
			nodes[name] = g.opts.BrokerAddr
		case f.watches > 0 && !f.draining && !f.full():
			nodes[name] = f.brokerAddr
		case f.watches == 0 && f.phase != PhaseUnreachable && !settled && listed[name] != "":
			nodes[name] = listed[name]
		}
	}
	listedGRPC := g.replica.Routes().GRPCNodes
	if grpc := l.grpcNodes(listedGRPC); !maps.Equal(nodes, listed) || !maps.Equal(grpc, listedGRPC) {
		_ = l.Change(fsm.SetNodes{Nodes: nodes, GRPCNodes: grpc}) // it fails only with the leadership
	}
}

// grpcNodes returns the members' gRPC addresses. One that is away keeps the address that is listed.
func (l *Leadership) grpcNodes(listed map[string]string) map[string]string {
	g, nodes := l.group, map[string]string{}
	for _, member := range g.config.members() {
		name, f := nameOf(member.ID), g.followers.get(member.ID, l.term)
		if _, known := nodes[name]; !known { // a member and its successor share a name
			nodes[name] = listed[name]
		}
		if member.ID == g.self.id() {
			nodes[name] = g.opts.GRPCAddr
		} else if f.watches > 0 {
			nodes[name] = f.grpcAddr
		}
	}
	maps.DeleteFunc(nodes, func(_, addr string) bool { return addr == "" })
	return nodes
}

// nextStep starts the next change towards replacing a wiped member, if one is
// due: add its successor without a vote, remove it, and give the successor the
// vote once it has caught up. Any leader can go on from any step.
func (l *Leadership) nextStep() raft.Future {
	g, r := l.group, l.group.raft.Load()
	members, last := g.config.members(), g.log.Last().Index
	for _, member := range members {
		f, name := g.followers.get(member.ID, l.term), nameOf(member.ID)
		successor, addr := f.successor.ID, decodeAddress(member.Address)
		if f.successor.Group != "" && f.successor.Group != g.GroupID() {
			continue // a node of another group is not ours to take
		}
		switch {
		case member.ID == g.self.id() && addr.hostPort == "" && g.opts.Port != nil: // it began alone
			return r.AddVoter(g.self.id(), g.self.server().Address, 0, 0)
		case successor != "" && g.config.isMember(successor):
			return r.RemoveServer(member.ID, 0, 0)
		case successor != "":
			g.logger.Info("a member has lost its data: replacing it", "member", name)
			return r.AddNonvoter(successor, addr.encode(successor), 0, 0)
		}
		namesake := func(s raft.Server) bool { return s.ID != member.ID && nameOf(s.ID) == name }
		if member.Suffrage != raft.Voter && !addr.observer && f.caughtUp(last) && !slices.ContainsFunc(members, namesake) {
			g.logger.Info("a new member has caught up and gets its vote", "member", name)
			return r.AddVoter(member.ID, member.Address, 0, 0)
		}
	}
	return nil
}
