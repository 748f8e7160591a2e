package relay

import (
	"context"
	"net"

	"github.com/keelmq/keelmq/internal/admission"
	"github.com/keelmq/keelmq/remoting"
)

// Terminal is this node's end of a client's connection. For remoting it is a *remoting.Conn.
// A front of another protocol has its own, and wraps each call in a command.
type Terminal interface {
	// Reply does not block.
	Reply(request, reply *remoting.Command)
	// Notify and Call pass on a request of the leader's.
	Notify(request *remoting.Command) error
	Call(ctx context.Context, request *remoting.Command) (*remoting.Command, error)
	admission.Outlet
	// Flush blocks until the replies are written or the connection has ended.
	Flush()
	// Close does not block, and may be called again.
	Close()
}

// Attachment is a connection that its front reads.
type Attachment struct{ client *client }

// Attach follows a connection that a front has accepted. The caller must call End.
func (s *Server) Attach(socket net.Conn, terminal Terminal) Attachment {
	return Attachment{s.add(socket, terminal)}
}

// Arrive takes a request, whose outcome goes to the Terminal. It may block to push back.
// Concurrent requests reach the Session in any order, and concurrently.
func (a Attachment) Arrive(request *remoting.Command) { a.client.arrive(request) }

// Dismiss ends the connection from this side, so that no leader takes its client for gone.
func (a Attachment) Dismiss() { a.client.leave(dismissed) }

// End says that the connection has closed, and returns when a leader knows it or none can be told.
func (a Attachment) End(cause error) { a.client.end(cause) }
