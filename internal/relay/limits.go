package relay

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/keelmq/keelmq/internal/admission"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// refusalTime is how long a connection beyond the limit gets to hear why.
const refusalTime = time.Second

// clientConn takes over a client's socket, within the node's limits.
func (s *Server) clientConn(socket net.Conn) (*remoting.Conn, *admission.Meter) {
	conn := remoting.NewConn(socket)
	meter := s.Connections.Client(socket, conn)
	conn.SetMeter(meter)
	return conn, meter
}

// peerConn does so for a channel between nodes.
func (s *Server) peerConn(socket net.Conn) *remoting.Conn {
	conn := remoting.NewPeerConn(socket)
	conn.SetMeter(s.Connections.Peer(socket, conn))
	return conn
}

// ended notes why a connection ended, if it was at a limit.
func (s *Server) ended(client netip.AddrPort, err error) {
	eviction, evicted := errors.AsType[*admission.Eviction](err)
	switch {
	case evicted:
		s.Connections.NoteClosed(client, eviction.Cause, eviction.Error())
	case errors.Is(err, remoting.ErrUnread):
		s.Connections.NoteClosed(client, admission.CauseUnread, remoting.ErrUnread.Error())
	case errors.Is(err, message.ErrMalformed):
		s.Connections.NoteClosed(client, admission.CauseMalformed, fmt.Sprintf("it does not speak the protocol: %v", err))
	}
}

// turnAway ends a client's connection that is beyond the limit. It does not block.
func (s *Server) turnAway(socket net.Conn) {
	client := addrPort(socket.RemoteAddr())
	told, reason := s.Connections.Refuse(client)
	if told == nil {
		socket.Close()
		return
	}
	conn, _ := s.clientConn(socket)
	failure := Failure{Reply: remoting.ErrorReply(reason), Stage: OnArrival}
	go func() {
		defer told()
		answerBriefly(conn, func(request *remoting.Command) *remoting.Command {
			edge := s.Service.Edge(Endpoint{Client: client, Local: addrPort(conn.LocalAddr()), HangUp: conn.Close})
			reply, _ := edge.Failed(request, failure)
			return reply
		})
	}()
}

// turnAwayUpstream does so for a relayed one, and blocks.
func (s *Server) turnAwayUpstream(socket net.Conn, client netip.AddrPort) {
	told, reason := s.Connections.Refuse(client)
	if told == nil {
		socket.Close()
		return
	}
	defer told()
	answerBriefly(s.peerConn(socket), func(*remoting.Command) *remoting.Command { return remoting.ErrorReply(reason) })
}

// answerBriefly gives a connection's first requests their refusal, unless that is nil, and then closes it.
func answerBriefly(conn *remoting.Conn, refusal func(request *remoting.Command) *remoting.Command) {
	defer time.AfterFunc(refusalTime, conn.Close).Stop()
	_ = conn.Serve(func(request *remoting.Command) { // its end has been counted
		conn.WaitWritable()
		if reply := refusal(request); reply != nil {
			conn.Reply(request, reply)
		}
	})
}
