package relay

import (
	"net"
	"net/netip"
	"sync"

	"github.com/keelmq/keelmq/raftlog"
	"github.com/keelmq/keelmq/remoting"
)

// ServeUpstream serves, on the leader, a connection that another node relays.
// The channel outlives the leadership, so that every request gets its outcome:
// the relaying node closes it.
func (s *Server) ServeUpstream(socket net.Conn, relay Origin, leadership *raftlog.Leadership) {
	if !s.Connections.AcceptsPeer() {
		s.turnAwayUpstream(socket, relay.Client)
		return
	}
	s.count(func() { s.upstreams++ })
	defer s.count(func() { s.upstreams-- })
	caller := &relayed{Conn: s.peerConn(socket), relay: relay, served: make(chan struct{})}
	defer close(caller.served)
	defer s.channels.CompareAndDelete(relay, caller)
	// At the first request, since a dial that was abandoned may be admitted late.
	supersede := sync.OnceFunc(func() { s.supersede(caller) })
	session := s.Service.Session(leadership, caller)
	defer session.Detach()
	s.ended(relay.Client, caller.Serve(func(command *remoting.Command) {
		supersede()
		caller.WaitWritable()
		session.Handle(command, &relayedRequest{caller.Conn, command})
	}))
}

// supersede ends the same connection's earlier channel, and waits for it. The relaying
// node has given up on that one, but the kernel may still hold its requests, and
// they must not follow newer ones.
func (s *Server) supersede(caller *relayed) {
	earlier, found := s.channels.Swap(caller.relay, caller)
	if found {
		earlier.(*relayed).Conn.Close()
		<-earlier.(*relayed).served
	}
}

// relayed is a client behind another node.
type relayed struct {
	*remoting.Conn
	relay  Origin
	served chan struct{}
}

func (r *relayed) Addr() netip.AddrPort { return r.relay.Client }
func (r *relayed) Host() netip.AddrPort { return r.relay.Host }

func (r *relayed) Close() {
	_ = r.Notify(remoting.NewCommand(codeHangUp)) // without the channel there is no one to tell
}

type relayedRequest struct {
	upstream *remoting.Conn
	command  *remoting.Command
}

func (r *relayedRequest) Reply(reply *remoting.Command) { r.upstream.Reply(r.command, reply) }
func (r *relayedRequest) Bounce()                       { r.Reply(remoting.NewCommand(codeBounced)) }
