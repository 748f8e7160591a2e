// Package relay keeps clients' connections alive through changes of leader. It
// hands each request to the leader's Session: by a call if this node leads, and
// otherwise over one upstream channel for each connection, which is a stream on
// the standing trunk to the leader. The type state names the steps by which a
// connection moves from one leader to the next.
//
// Invariants:
//   - Requests reach a leader in the order of their arrival, also across a change:
//     nothing goes to the new leader until the old one has answered, turned away
//     or lost all that it was given.
//   - A request is sent again only if it was certainly not acted on, or if its
//     service calls it repeatable or asks for the courier.
//   - No failure reaches a client except through its Edge's Failed.
//   - No request waits for a leader for longer than raftlog.Patience at its own
//     node, and startTimeout at a leader that is starting.
//   - A leader hears that a client has closed only if the client did. The loss of
//     a relaying node, or its shutdown, says nothing about its clients.
//   - Connections, and the memory that they hold, are bounded for the node as a
//     whole: see admission.Connections. A connection waits only for its own
//     requests and replies, or for the memory to read a large frame.
package relay

import (
	"errors"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/keelmq/keelmq/internal/admission"
	"github.com/keelmq/keelmq/raftlog"
)

// Service is the name server, or one of the broker's fronts.
type Service interface {
	// Edge starts following a connection to this node.
	Edge(Endpoint) Edge
	// Session starts serving a connection on the leader.
	Session(*raftlog.Leadership, Caller) Session
}

// Server serves one port. The caller must run Follow, and either run Serve or Attach the clients.
type Server struct {
	// Name tells the leader which of its servers takes this one's upstream channels.
	Name        string
	Service     Service
	Group       *raftlog.Group
	Connections *admission.Connections
	// Host is the address in message IDs. If its IP is unknown, each connection's own is used.
	Host   netip.AddrPort
	Logger hclog.Logger

	trunks *trunks
	// channels is the newest *relayed of each Origin.
	channels sync.Map
	accepted atomic.Uint64
	courier  courier

	mu      sync.Mutex
	clients map[*client]struct{}
	// upstreams counts the connections that other nodes relay to this one.
	upstreams int
	empty     chan struct{} // closed when the last client goes, if anyone waits
	closed    bool
}

// Serve accepts clients until the listener is closed.
func (s *Server) Serve(listener net.Listener) {
	for {
		socket, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			s.Logger.Error("cannot accept a connection", "error", err)
			time.Sleep(100 * time.Millisecond)
			continue
		}
		if !s.Connections.AcceptsClient() {
			s.turnAway(socket)
			continue
		}
		conn, meter := s.clientConn(socket)
		go s.add(socket, conn).serve(conn, meter)
	}
}

func (s *Server) add(socket net.Conn, terminal Terminal) *client {
	c := newClient(s, socket, terminal)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.clients == nil {
		s.clients = map[*client]struct{}{}
	}
	s.clients[c] = struct{}{}
	if s.closed {
		c.Close()
	}
	return c
}

// Follow moves the connections from leader to leader, until the group stops.
func (s *Server) Follow() {
	for {
		v := s.Group.View()
		s.mu.Lock()
		for c := range s.clients {
			c.review()
		}
		s.mu.Unlock()
		select {
		case <-v.Changed():
		case <-s.Group.Done():
			s.Dismiss()
			return
		}
	}
}

func (s *Server) forget(c *client) { s.count(func() { delete(s.clients, c) }) }

// count applies a change to the connections, and wakes whoever waits for none.
func (s *Server) count(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	if len(s.clients)+s.upstreams == 0 && s.empty != nil {
		close(s.empty)
		s.empty = nil
	}
}

// Empty returns a channel that is closed once no client is connected, directly or
// through another node. Those nodes let go by themselves when the leadership moves.
func (s *Server) Empty() (empty <-chan struct{}) {
	s.count(func() {
		if s.empty == nil {
			s.empty = make(chan struct{})
		}
		empty = s.empty
	})
	return empty
}

// Dismiss has each connection answer what it has taken on, and then close.
func (s *Server) Dismiss() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.clients {
		c.leave(dismissed)
	}
}

// Close cuts all connections, present and future, and waits for their goroutines.
func (s *Server) Close() {
	s.mu.Lock()
	s.closed = true
	for c := range s.clients {
		c.Close()
	}
	s.mu.Unlock()
	s.courier.running.Wait()
	<-s.Empty()
}
