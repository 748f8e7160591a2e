package raftlog

import (
	"cmp"
	"context"
	"fmt"

	"github.com/hashicorp/raft"

	"github.com/keelmq/keelmq/internal/peer"
)

// The channels of consensus itself.
const (
	channelProbe peer.Channel = "probe" // only asks who is there
	channelRPC   peer.Channel = "rpc"
	channelWatch peer.Channel = "watch"
	channelPulse peer.Channel = "pulse"
)

// hello opens each of a group's connections.
type hello struct {
	peer.Hello
	levels
	Group string        `json:"group"`
	From  raft.Server   `json:"from"`
	To    raft.ServerID `json:"to"`
	// Term is that of the leader whom the caller expects.
	Term       uint64 `json:"term,omitempty"`
	BrokerAddr string `json:"brokerAddr,omitempty"`
	GRPCAddr   string `json:"grpcAddr,omitempty"`
	Dir        string `json:"dir,omitempty"`
	DiskID     string `json:"diskId,omitempty"`
	// Leading says that the caller has won its term.
	Leading bool `json:"leading,omitempty"`
	// Seen is how far the caller has seen the member that it calls.
	Seen sighting `json:"seen,omitzero"`
}

// welcome answers a hello. It names who answered, even when it refuses.
type welcome struct {
	peer.Welcome
	levels
	ID      raft.ServerID `json:"id"`
	Group   string        `json:"group"`
	Leading bool          `json:"leading,omitempty"`
	// Seen is how far it has seen the caller.
	Seen sighting `json:"seen,omitzero"`
	// First and Applied are a leader's range of committed entries.
	First   uint64 `json:"first,omitempty"`
	Applied uint64 `json:"applied,omitempty"`
}

// refusedError is a member's refusal of a connection.
type refusedError struct {
	addr string
	welcome
}

func (e *refusedError) Error() string {
	return fmt.Sprintf("%.80q at %s refuses: %.300q", nameOf(e.ID), e.addr, e.Refusal)
}

const (
	notLeading  = "it is not the leader"
	notExpected = "it is not the member that was expected there"
)

// link is a connection to another member.
type link struct {
	*peer.Conn
	// as is the ID under which this node made or accepted it.
	as raft.ServerID
}

// dial opens a channel to a member. ctx bounds only the handshake.
func (d *dialer) dial(ctx context.Context, to raft.Server, channel peer.Channel, h hello) (*link, welcome, error) {
	h.Channel, h.levels, h.Group, h.From, h.To = channel, d.levels.own(), d.self.group(), d.self.server(), to.ID
	var w welcome
	if !d.self.speaksAs(h.From.ID) {
		return nil, w, errRolledBack
	}
	if d.running.Load() {
		to, h.Leading = d.config.current(to), d.raft.Load().State() == raft.Leader
	}
	h.Seen = d.sightings.of(to.ID)
	addr := d.config.dialAddr(to)
	conn, err := d.endpoint.Dial(ctx, addr, &h, &w)
	if w.ID == "" && err != nil {
		return nil, w, err // no member has answered
	}
	if w.Refusal != "" {
		err = &refusedError{addr, w}
	}
	if w.Group == h.Group {
		err = cmp.Or(d.levels.stopIfTooOld(w.levels), err)
	}
	err = cmp.Or(d.rollback.checkSighting(h.From.ID, w.ID, w.Seen), err)
	if err == nil {
		return &link{conn, h.From.ID}, w, nil
	}
	if conn != nil {
		conn.Close()
	}
	return nil, w, err
}

// open is dial with the usual hello and time limit.
func (d *dialer) open(ctx context.Context, to raft.Server, channel peer.Channel) (*link, error) {
	ctx, cancel := context.WithTimeout(ctx, d.timing.dialTimeout(to.ID))
	defer cancel()
	c, _, err := d.dial(ctx, to, channel, hello{})
	return c, err
}

// handleConsensus registers the channels of consensus itself.
func (g *Group) handleConsensus() {
	g.acceptor.handle(channelProbe, func(*hello) (func(*peer.Conn), string) { return nil, "" })
	g.serveAdmitted(channelRPC, func(c *peer.Conn, h *hello) { g.server.serve(&link{c, h.To}, h.From) })
	g.serveAdmitted(channelPulse, func(c *peer.Conn, h *hello) { g.echoPulses(c, h.From.ID) })
	g.acceptor.handle(channelWatch, func(h *hello) (func(*peer.Conn), string) {
		refusal := g.acceptor.admit(h)
		if refusal != "" {
			return nil, refusal
		}
		if !g.config.isMember(h.From.ID) {
			return nil, "the caller is not a member"
		}
		g.views.update(nil)
		if !g.views.leadsIn(g.View(), h.Term) {
			return nil, notLeading
		}
		return func(c *peer.Conn) { g.detector.serveWatch(c, h) }, ""
	})
}

// serveAdmitted registers a channel for the callers that take this node for the member that it is.
func (g *Group) serveAdmitted(channel peer.Channel, serve func(*peer.Conn, *hello)) {
	g.acceptor.handle(channel, func(h *hello) (func(*peer.Conn), string) {
		refusal := g.acceptor.admit(h)
		if refusal != "" {
			return nil, refusal
		}
		return func(c *peer.Conn) { serve(c, h) }, ""
	})
}

// probe asks who is at a member's address, and checks the name.
func (d *dialer) probe(member raft.Server) (welcome, error) {
	ctx, cancel := context.WithTimeout(d.life.ctx, d.timing.dialTimeout(member.ID))
	defer cancel()
	c, w, err := d.dial(ctx, member, channelProbe, hello{})
	if err != nil {
		return w, err
	}
	c.Close()
	if nameOf(w.ID) != nameOf(member.ID) {
		return w, fmt.Errorf("the node at %s is named %.80q: check --id and --peers", d.config.dialAddr(member), nameOf(w.ID))
	}
	return w, nil
}
