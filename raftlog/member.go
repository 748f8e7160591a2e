package raftlog

import (
	"cmp"
	"context"
	"net"
	"time"

	"github.com/hashicorp/raft"

	"github.com/keelmq/keelmq/internal/disk"
	"github.com/keelmq/keelmq/internal/peer"
)

// Member is this node as the services beside consensus see it, such as the relay and
// repair. Their channels get the group's handshake, so they talk only to its members.
type Member struct{ group *Group }

// Member returns this node's part in the group.
func (g *Group) Member() Member { return Member{g} }

// Context ends when the node stops.
func (m Member) Context() context.Context { return m.group.ctx }

// Fail stops the node if err is not nil, and returns err.
func (m Member) Fail(err error) error { return m.group.fail(err) }

// Notes returns the notes in the data folder.
func (m Member) Notes() disk.Notes { return m.group.notes }

// GroupSize returns the number of members.
func (m Member) GroupSize() int { return len(m.group.config.members()) }

// LeaderIdle returns Options.LeaderIdle.
func (m Member) LeaderIdle() time.Duration { return m.group.opts.LeaderIdle }

// KeepConnected keeps a connection open from this node to each other member, whoever leads,
// and takes theirs. dialled and accepted serve one connection each, which is closed when
// they return or the node stops.
func (m Member) KeepConnected(channel peer.Channel, dialled func(member string, conn net.Conn), accepted func(net.Conn)) {
	g := m.group
	g.serveAdmitted(channel, func(c *peer.Conn, _ *hello) { accepted(c) })
	g.workers.Go(func() {
		g.keepStanding(channel, func(_ context.Context, to raft.Server, c *link) { dialled(nameOf(to.ID), c.Conn) })
	})
}

// AwaitLeadership returns this node's leadership of a term, or nil. If the node leads
// that term but takes no proposals yet, it waits for that until ctx ends.
func (m Member) AwaitLeadership(ctx context.Context, term uint64) *Leadership {
	return m.group.views.awaitLeadership(ctx, term)
}

// Serve registers a channel for any node of the group. It works while the replica is not open.
func (m Member) Serve(channel peer.Channel, serve func(*peer.Conn)) {
	g := m.group
	g.acceptor.handle(channel, func(h *hello) (func(*peer.Conn), string) {
		if h.Group != "" && h.Group == g.GroupID() {
			return serve, ""
		}
		return nil, cmp.Or(g.acceptor.admit(h), "it has only just joined the group")
	})
}

// Listen lets other nodes in before the replica is open. They can use only Serve's channels.
func (m Member) Listen() { m.group.endpoint.Listen() }

// DialOthers opens a channel to each other node that answers, and reports whether one of them leads.
func (m Member) DialOthers(channel peer.Channel) (conns []*peer.Conn, led bool) {
	g, others := m.group, map[string]raft.Server{}
	for name := range g.opts.Peers {
		others[name] = raft.Server{ID: raft.ServerID(name)}
	}
	if g.running.Load() {
		for _, member := range g.config.members() {
			others[nameOf(member.ID)] = member
		}
	}
	delete(others, g.opts.Name)
	for _, other := range others {
		ctx, cancel := context.WithTimeout(g.ctx, g.timing.dialTimeout(other.ID))
		c, w, err := g.dialer.dial(ctx, other, channel, hello{})
		cancel()
		if err == nil {
			conns, led = append(conns, c.Conn), led || w.Leading
		}
	}
	return conns, led
}

// LeaderIsPast reports whether a leader answers whose retention has taken one entry, and who has applied another.
func (m Member) LeaderIsPast(dropped, applied uint64) bool {
	g := m.group
	for name := range g.opts.Peers {
		w, err := g.dialer.probe(raft.Server{ID: raft.ServerID(name)})
		if err == nil && w.Group == g.GroupID() && w.First > dropped && w.Applied >= applied {
			return true
		}
	}
	return false
}

// BecomeNew gives up the node's identity, before its replica is open. That is what makes it
// safe to drop entries that it has acknowledged.
func (m Member) BecomeNew() error { return m.group.self.becomeNew() }
