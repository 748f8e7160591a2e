package raftlog

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"github.com/hashicorp/raft"

	"github.com/keelmq/keelmq/internal/peer"
)

// The channels of consensus itself.
const (
	channelProbe peer.Channel = "probe" // only asks who is there
	channelRPC   peer.Channel = "rpc"
	channelWatch peer.Channel = "watch"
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
	Dir        string `json:"dir,omitempty"`
	DiskID     string `json:"diskId,omitempty"`
	// Detail is for the service whose channel it is.
	Detail json.RawMessage `json:"detail,omitempty"`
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
func (g *Group) dial(ctx context.Context, to raft.Server, channel peer.Channel, h hello) (*link, welcome, error) {
	h.Channel, h.levels, h.Group, h.From, h.To = channel, g.levels(), g.GroupID(), g.self(), to.ID
	var w welcome
	if !g.speaksAs(h.From.ID) {
		return nil, w, errRolledBack
	}
	if g.running.Load() {
		to, h.Leading = g.current(to), g.raft.Load().State() == raft.Leader
	}
	h.Seen = g.sightings.of(to.ID)
	addr := g.dialAddr(to)
	conn, err := g.endpoint.Dial(ctx, addr, &h, &w)
	if w.ID == "" && err != nil {
		return nil, w, err // no member has answered
	}
	if w.Refusal != "" {
		err = &refusedError{addr, w}
	}
	if w.Group == h.Group {
		err = cmp.Or(g.stopIfTooOld(w.levels), err)
	}
	err = cmp.Or(g.checkSighting(h.From.ID, w.ID, w.Seen), err)
	if err == nil {
		return &link{conn, h.From.ID}, w, nil
	}
	if conn != nil {
		conn.Close()
	}
	return nil, w, err
}

// handle registers a channel. For each caller that passes screen, open returns how to serve it, or why not.
func (g *Group) handle(channel peer.Channel, open func(*hello) (serve func(*peer.Conn), refusal string)) {
	peer.Handle(g.endpoint, channel, func(h *hello) (_ peer.Answer, serve func(*peer.Conn)) {
		refusal := g.screen(h)
		if refusal == "" {
			serve, refusal = open(h)
		}
		w := &welcome{Welcome: peer.Welcome{Refusal: refusal}, levels: g.levels(), ID: g.ownID(), Group: g.GroupID(), Seen: g.sightings.of(h.From.ID)}
		if g.View().Leadership != nil {
			w.Leading, w.First, w.Applied = true, g.log.First(), g.replica.Applied()
		}
		return w, serve
	})
}

// handleConsensus registers the channels of consensus itself.
func (g *Group) handleConsensus() {
	g.handle(channelProbe, func(*hello) (func(*peer.Conn), string) { return nil, "" })
	g.handle(channelRPC, func(h *hello) (func(*peer.Conn), string) {
		if refusal := g.admit(h); refusal != "" {
			return nil, refusal
		}
		return func(c *peer.Conn) { g.serveRPCs(&link{c, h.To}, h.From) }, ""
	})
	g.handle(channelWatch, func(h *hello) (func(*peer.Conn), string) {
		if refusal := g.admit(h); refusal != "" {
			return nil, refusal
		}
		if !g.isMember(h.From.ID) {
			return nil, "the caller is not a member"
		}
		g.update(nil)
		if !g.leadsIn(g.View(), h.Term) {
			return nil, notLeading
		}
		return func(c *peer.Conn) { g.serveWatch(c, h) }, ""
	})
}

// screen acts on what any call tells this node about itself, and returns why it is refused, if it is.
func (g *Group) screen(h *hello) (refusal string) {
	heeded := g.heedCall(h)
	if !heeded {
		return "it is founding a group"
	}
	if h.To != g.ownID() {
		return ""
	}
	err := g.checkSighting(h.To, h.From.ID, h.Seen)
	if group := g.GroupID(); err == nil && (group == "" || group == h.Group) {
		err = g.stopIfTooOld(h.levels)
	}
	if err != nil {
		return err.Error()
	}
	return ""
}

// admit returns why this node cannot be the member that a caller wants, if it cannot. The
// library never checks whom a request was meant for, so this is all that keeps a wiped
// node from voting, and acknowledging, as its former self.
func (g *Group) admit(h *hello) (refusal string) {
	switch {
	case !g.running.Load():
		return "it is starting, or repairing its log"
	case g.isRealGroup(h):
		g.giveWay(h)
		return "it had founded a second group, and stops"
	case h.To != g.ownID():
		return notExpected
	case h.Group == "":
		return "the caller belongs to no group"
	}
	group, err := g.join(h.Group)
	if err != nil || group != h.Group {
		return "it belongs to another group"
	}
	return ""
}
