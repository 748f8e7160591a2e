package raftlog

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/hashicorp/raft"
)

const (
	peerProtocol     = 2
	handshakeTimeout = 5 * time.Second
)

// channel is what a connection is for.
type channel string

const (
	channelProbe channel = "probe" // only asks who is there
	channelRPC   channel = "rpc"
	channelWatch channel = "watch"
	channelRelay channel = "relay"
	channelFiles channel = "files"
)

// hello opens every connection.
type hello struct {
	Protocol int           `json:"protocol"`
	Label    string        `json:"label"`
	Group    string        `json:"group"`
	From     raft.Server   `json:"from"`
	To       raft.ServerID `json:"to"`
	Channel  channel       `json:"channel"`
	// Term is that of the leader whom a watch or a relay expects.
	Term       uint64 `json:"term,omitempty"`
	BrokerAddr string `json:"brokerAddr,omitempty"`
	Dir        string `json:"dir,omitempty"`
	DiskID     string `json:"diskId,omitempty"`
	Relay      Relay  `json:"relay,omitzero"`
	// Leading says that the caller has won its term.
	Leading bool `json:"leading,omitempty"`
	// Seen is how far the caller has seen the member that it calls.
	Seen sighting `json:"seen,omitzero"`
}

// welcome answers a hello. It names who answered, even when it refuses.
type welcome struct {
	ID      raft.ServerID `json:"id"`
	Group   string        `json:"group"`
	Leading bool          `json:"leading,omitempty"`
	Refusal string        `json:"refusal,omitempty"`
	// Seen is how far it has seen the caller.
	Seen sighting `json:"seen,omitzero"`
	// First and Applied are a leader's range of committed entries.
	First   uint64 `json:"first,omitempty"`
	Applied uint64 `json:"applied,omitempty"`
	// WantsKey marks the refusal of a caller without the cluster key, who is told nothing else.
	WantsKey bool `json:"wantsKey,omitempty"`
}

// refusedError is a peer's refusal of a connection.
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

func (g *Group) groupID() string {
	g.identityMu.Lock()
	defer g.identityMu.Unlock()
	return g.identity.Group
}

// join makes this node part of a group, unless it already is part of one, and
// returns the group that it is in.
func (g *Group) join(group string) (string, error) {
	g.identityMu.Lock()
	defer g.identityMu.Unlock()
	if g.identity.Group == "" {
		joined := g.identity
		joined.Group = group
		if err := joined.save(g.opts.FS, g.opts.Dir); err != nil {
			return "", g.fail(fmt.Errorf("saving the identity: %w", err))
		}
		g.identity = joined
	}
	return g.identity.Group, nil
}

// ownID returns this member's ID, which changes if it has to join anew.
func (g *Group) ownID() raft.ServerID {
	g.identityMu.Lock()
	defer g.identityMu.Unlock()
	return g.identity.ID
}

func (g *Group) self() raft.Server {
	g.identityMu.Lock()
	defer g.identityMu.Unlock()
	return raft.Server{ID: g.identity.ID, Address: addressOf(g.identity.ID, g.opts.Peers[g.opts.Name])}
}

func (g *Group) newLink(conn net.Conn) *link {
	return &link{Conn: conn, in: bufio.NewReader(conn), release: context.AfterFunc(g.ctx, func() { conn.Close() })}
}

// dial opens a channel to a member. ctx bounds only the handshake.
func (g *Group) dial(ctx context.Context, to raft.Server, h hello) (*link, welcome, error) {
	h.Protocol, h.Label, h.Group, h.From, h.To = peerProtocol, g.opts.Label, g.groupID(), g.self(), to.ID
	var w welcome
	if !g.speaksAs(h.From.ID) {
		return nil, w, errRolledBack
	}
	if g.running.Load() {
		to, h.Leading = g.current(to), g.raft.Load().State() == raft.Leader
	}
	h.Seen = g.sightings.of(to.ID)
	addr := g.dialAddr(to)
	conn, err := g.connect(ctx, addr, h.Channel)
	if err != nil {
		return nil, w, g.explainDial(addr, err)
	}
	c := g.newLink(conn)
	c.as = h.From.ID
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	answer, err := c.exchange(msgHello, maxHelloSize, marshal(h))
	if !stop() {
		err = ctx.Err()
	}
	if err == nil {
		err = json.Unmarshal(answer, &w)
	}
	if err == nil {
		err = g.checkSighting(c.as, w.ID, w.Seen)
	}
	if err == nil && w.Refusal != "" {
		err = &refusedError{addr, w}
	}
	if err != nil {
		c.Close()
		return nil, w, g.explainDial(addr, err)
	}
	return c, w, nil
}

// listen starts to accept peers, unless that has been done.
func (g *Group) listen() {
	if g.opts.Listener != nil && !g.listening {
		g.listening = true
		g.workers.Go(g.acceptLoop)
	}
}

func (g *Group) acceptLoop() {
	for {
		conn, err := g.opts.Listener.Accept()
		if err == nil {
			g.workers.Go(func() { g.accept(g.newLink(conn)) })
			continue
		}
		if errors.Is(err, net.ErrClosed) || !sleep(g.ctx, 50*time.Millisecond) {
			return
		}
		g.complain("cannot accept a peer's connection", err)
	}
}

func (g *Group) accept(c *link) {
	defer c.Close()
	var h hello
	_ = c.SetDeadline(time.Now().Add(handshakeTimeout)) // a dead socket fails the read too
	if !g.secureAccepted(c) {
		return
	}
	kind, payload, err := c.receive(maxHelloSize)
	if err != nil || kind != msgHello || json.Unmarshal(payload, &h) != nil {
		return
	}
	serve, refusal := g.admit(&h)
	w := welcome{ID: g.ownID(), Group: g.groupID(), Refusal: refusal, Seen: g.sightings.of(h.From.ID)}
	if g.View().Leadership != nil {
		w.Leading, w.First, w.Applied = true, g.log.First(), g.replica.Applied()
	}
	if c.send(msgHello, marshal(w)) != nil || serve == nil {
		return
	}
	c.as = h.To
	_ = c.SetDeadline(time.Time{})
	serve(c)
}

// admit returns how to serve a connection, or why not. The library never checks
// whom a request was meant for, so this is all that keeps a wiped node from
// voting, and acknowledging, as its former self.
func (g *Group) admit(h *hello) (serve func(*link), refusal string) {
	switch {
	case h.Protocol != peerProtocol:
		g.complain("refused a member that runs another version of keelmq: stop all members, and start them with one version",
			fmt.Errorf("%.80q speaks peer protocol %d, and this node %d", nameOf(h.From.ID), h.Protocol, peerProtocol))
		return nil, fmt.Sprintf("it speaks peer protocol %d, not %d: stop all members, and start them with one version of keelmq", peerProtocol, h.Protocol)
	case h.Label != g.opts.Label:
		return nil, fmt.Sprintf("it serves %s, not %s: check --cluster-name and --broker-name", g.opts.Label, h.Label)
	case !g.heedCall(h):
		return nil, "it is founding a group"
	case h.To == g.ownID() && g.checkSighting(h.To, h.From.ID, h.Seen) != nil:
		return nil, errRolledBack.Error()
	case h.Channel == channelProbe:
		return nil, ""
	case h.Channel == channelFiles && h.Group != "" && h.Group == g.groupID():
		return g.serveFiles, ""
	case !g.running.Load():
		return nil, "it is starting, or repairing its log"
	case g.isRealGroup(h):
		g.giveWay(h)
		return nil, "it had founded a second group, and stops"
	case h.To != g.ownID():
		return nil, notExpected
	}
	if h.Group == "" {
		return nil, "the caller belongs to no group"
	}
	if group, err := g.join(h.Group); err != nil || group != h.Group {
		return nil, "it belongs to another group"
	}
	switch h.Channel {
	case channelRPC:
		return func(c *link) { g.serveRPCs(c, h.From) }, ""
	case channelWatch:
		if !g.isMember(h.From.ID) {
			return nil, "the caller is not a member"
		}
		if g.update(nil); g.leadsIn(g.View(), h.Term) {
			return func(c *link) { g.serveWatch(c, h) }, ""
		}
	case channelRelay:
		if l, handler := g.awaitLeadership(h.Term), g.relay.Load(); l != nil && handler != nil {
			return func(c *link) { (*handler)(c, h.Relay, l) }, ""
		}
	}
	return nil, notLeading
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
