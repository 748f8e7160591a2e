package relay

import (
	"context"
	"net/netip"
	"time"

	"github.com/keelmq/keelmq/internal/admission"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// A service, the broker or the name server, has two halves for each connection:
// an Edge on the node that the client reached, and a Session on the leader.

// Caller is a client as the leader sees it, directly or through a relay.
type Caller interface {
	// Addr returns the client's address, and Host the one under which it reaches the group.
	Addr() netip.AddrPort
	Host() netip.AddrPort
	Notify(request *remoting.Command) error
	Call(ctx context.Context, request *remoting.Command) (*remoting.Command, error)
	admission.Outlet
	// Close disconnects the client.
	Close()
}

// Responder takes a request's outcome: exactly one call of one method. Neither blocks.
type Responder interface {
	// Reply does not keep its argument.
	Reply(*remoting.Command)
	// Bounce says that nothing was done, and that the next leader should be asked.
	Bounce()
}

// Session serves one connection during one leadership.
type Session interface {
	// Handle is called in wire order. It may respond later, and may block to push back.
	Handle(request *remoting.Command, responder Responder)
	// Detach says that the connection has left this leadership, which tells
	// nothing about the client.
	Detach()
}

// Edge follows one connection through all changes of leader. Its methods may be
// called concurrently.
type Edge interface {
	// Arrive sees each request first, and returns a reply if no leader is needed.
	Arrive(request *remoting.Command) *remoting.Command
	// Replay returns what a new leader must be told of the connection.
	Replay() []*remoting.Command
	// Repeatable reports whether a request may be sent again when its outcome is unknown.
	Repeatable(request *remoting.Command) bool
	// Deadline returns how soon a request counts as failed, whatever its leader is
	// doing, or zero for no such limit.
	Deadline(request *remoting.Command) time.Duration
	// Failed sees every outcome but success, and returns what the client gets for
	// it, or nil for silence. carry has the node repeat the request by itself.
	Failed(request *remoting.Command, failure Failure) (reply *remoting.Command, carry bool)
}

// Endpoint is a client's connection to this node.
type Endpoint struct {
	Client, Local netip.AddrPort
	// HangUp disconnects the client.
	HangUp func()
	// Terminal is what was given to Attach, if the connection came that way.
	Terminal Terminal
}

// Failure is the outcome of a request that did not succeed.
type Failure struct {
	// Reply has the code and the reason.
	Reply *remoting.Command
	Stage Stage
}

// Stage is where a request failed.
type Stage uint8

// The stages, in the order that a request passes them.
const (
	// OnArrival is before anything is known of the sender.
	OnArrival Stage = iota
	// NoLeader is that none was reached, or that it did not answer.
	NoLeader
	ByLeader
)

// UnansweredReply is the usual reply to a request that no leader answered.
func UnansweredReply(sent bool) *remoting.Command {
	if sent {
		return remoting.ErrorReply(message.Errorf(message.Failed, "the leader was lost: the outcome is unknown"))
	}
	return remoting.ErrorReply(message.Errorf(message.Unavailable, "no leader can be reached from this node: nothing was stored"))
}
