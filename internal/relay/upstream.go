package relay

import (
	"net"
	"net/netip"

	"github.com/keelmq/keelmq/raftlog"
	"github.com/keelmq/keelmq/remoting"
)

// serveLocal serves a channel from this node itself, which leads.
func (s *Server) serveLocal(socket net.Conn, origin Origin, leadership *raftlog.Leadership) {
	s.count(func() { s.upstreams++ })
	defer s.count(func() { s.upstreams-- })
	s.serveChannel(socket, opening{Origin: origin}, func(caller Caller) Session { return s.Service.Session(leadership, caller) })
}

// serveChannel serves, on the leader, a connection that another node relays.
// The channel outlives the leadership, so that every request gets its outcome:
// the relaying node closes it.
func (s *Server) serveChannel(socket net.Conn, o opening, start func(Caller) Session) {
	if !s.Connections.AcceptsPeer() {
		s.turnAwayUpstream(socket, o.Client)
		return
	}
	caller := &relayed{Conn: s.peerConn(socket), relay: o.Origin, attempt: o.Attempt, served: make(chan struct{})}
	defer close(caller.served)
	defer s.channels.CompareAndDelete(o.Origin, caller)
	newest := s.supersede(caller)
	var session Session = notLeading{}
	if newest {
		session = start(caller)
	}
	defer session.Detach()
	s.ended(o.Client, caller.Serve(func(command *remoting.Command) {
		caller.WaitWritable()
		session.Handle(command, &relayedRequest{caller.Conn, command})
	}))
}

// supersede ends the same connection's earlier channel, and waits for it. The relaying
// node has given up on that one, but its requests may still be arriving, and they must
// not follow newer ones. It reports false if this channel is itself the earlier one.
func (s *Server) supersede(caller *relayed) (newest bool) {
	for {
		found, taken := s.channels.LoadOrStore(caller.relay, caller)
		if !taken {
			return true
		}
		other := found.(*relayed)
		if other.attempt > caller.attempt {
			return false
		}
		if s.channels.CompareAndSwap(caller.relay, other, caller) {
			other.Conn.Close()
			<-other.served
			return true
		}
	}
}

// notLeading is the Session of a channel whose requests are not for this node to serve.
type notLeading struct{}

func (notLeading) Handle(_ *remoting.Command, responder Responder) { responder.Bounce() }
func (notLeading) Detach()                                         {}

// relayed is a client behind another node.
type relayed struct {
	*remoting.Conn
	relay   Origin
	attempt uint64
	served  chan struct{}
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
