package relay

import (
	"context"
	"encoding/json"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/keelmq/keelmq/internal/admission"
	"github.com/keelmq/keelmq/internal/memory"
	"github.com/keelmq/keelmq/internal/peer"
	"github.com/keelmq/keelmq/internal/trunk"
	"github.com/keelmq/keelmq/raftlog"
)

const (
	// trunkChannel carries one node's upstream channels to another, as the streams of a trunk.
	trunkChannel peer.Channel = "relay"
	// minBeat keeps a short --leader-idle from ending the trunks of a busy node.
	minBeat = 300 * time.Millisecond
	// startTimeout is how long a channel waits for a new leader to take proposals.
	// Its requests are then bounced, and wait at their own node, which counts the time.
	startTimeout = time.Second
)

// Origin describes the client connection that a relay channel carries.
type Origin struct {
	// Service says which of the node's ports the client connected to.
	Service string `json:"service"`
	// Node is the name of the member that relays.
	Node   string         `json:"node"`
	Client netip.AddrPort `json:"client"`
	// Serial tells the connection from an earlier one, still ending, with the same address.
	Serial uint64 `json:"serial"`
	// Host is the address under which the client can reach the relaying node.
	Host netip.AddrPort `json:"host"`
}

// opening starts a channel. Requests follow it at once, without waiting for an answer.
type opening struct {
	Origin
	// Term is that of the leader whom the channel is meant for.
	Term uint64 `json:"term"`
	// Attempt is higher for each later channel of the same Origin.
	Attempt uint64 `json:"attempt"`
}

// trunks is a node's standing connections to and from each other member. They are
// made before they are needed, so a change of leader costs no handshake.
type trunks struct {
	member  raftlog.Member
	servers []*Server
	opts    trunk.Options
	// dialled is the *trunk.Trunk to each member by name, and accepted the set of those from them.
	dialled, accepted sync.Map
}

// Accept has these servers serve what other members relay to this node while it leads, and
// lets them relay to those. It must be called before they serve.
func Accept(group *raftlog.Group, servers ...*Server) {
	member, budget := group.Member(), admission.PlanFor(memory.Limit()).Relayed/2
	ts := &trunks{member: member, servers: servers, opts: trunk.Options{Budget: int(budget), Beat: max(member.LeaderIdle(), minBeat)}}
	for _, server := range servers {
		server.trunks = ts
	}
	member.KeepConnected(trunkChannel, ts.runDialled, ts.runAccepted)
}

// RefuseNew has the other members open no more channels to this node, for any of its
// servers. From then on Empty misses none that is still on its way.
func (s *Server) RefuseNew() {
	var told sync.WaitGroup
	for t := range s.trunks.accepted.Range {
		told.Go(t.(*trunk.Trunk).RefuseNew)
	}
	told.Wait()
}

func (ts *trunks) runDialled(member string, conn net.Conn) {
	t := trunk.New(conn, ts.opts)
	ts.dialled.Store(member, t)
	defer ts.dialled.CompareAndDelete(member, t)
	_ = t.Run() // the cause reaches the channels
}

func (ts *trunks) runAccepted(conn net.Conn) {
	var channels sync.WaitGroup
	defer channels.Wait()
	opts := ts.opts
	opts.Accept = func(stream net.Conn, header []byte) {
		var o opening
		err := json.Unmarshal(header, &o)
		i := slices.IndexFunc(ts.servers, func(s *Server) bool { return s.Name == o.Service })
		if err != nil || i < 0 {
			stream.Close()
			return
		}
		s := ts.servers[i]
		s.count(func() { s.upstreams++ })
		channels.Go(func() {
			defer s.count(func() { s.upstreams-- })
			s.serveChannel(stream, o, ts.sessionsFor(s.Service, o.Term))
		})
	}
	t := trunk.New(conn, opts)
	ts.accepted.Store(t, nil)
	defer ts.accepted.Delete(t)
	_ = t.Run() // the cause reaches the channels
}

// sessionsFor returns how to serve a channel that is meant for the leader of a term.
func (ts *trunks) sessionsFor(service Service, term uint64) func(Caller) Session {
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	leadership := ts.member.AwaitLeadership(ctx, term)
	return func(caller Caller) Session {
		if leadership == nil {
			return notLeading{}
		}
		return service.Session(leadership, caller)
	}
}

// dial opens a channel to the leader of a view. It does not block.
func (s *Server) dial(v *raftlog.View, origin Origin) (net.Conn, error) {
	t, connected := s.trunks.dialled.Load(v.Leader)
	if !connected {
		return nil, trunk.ErrUnavailable
	}
	return t.(*trunk.Trunk).Open(peer.Marshal(opening{Origin: origin, Term: v.Term, Attempt: s.accepted.Add(1)}))
}
