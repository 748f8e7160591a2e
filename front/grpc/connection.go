package grpcfront

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/keelmq/keelmq/internal/admission"
	"github.com/keelmq/keelmq/internal/relay"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// connection is a client's connection to this node, through all changes of leader. To the
// relay it is both the Terminal and the Edge.
type connection struct {
	front       *Front
	socket      net.Conn
	addr, local netip.AddrPort
	// storeHost is local as text.
	storeHost string
	meter     admission.Multiplexed
	limits    *admission.Client
	// relayed is set when attached is closed.
	relayed  relay.Attachment
	attached chan struct{}
	outbox
	presences presences

	mu sync.Mutex
	// awaited has the calls that the relay owes an outcome.
	awaited map[*remoting.Command]chan<- *remoting.Command
	closing sync.Once
}

func (f *Front) connect(socket net.Conn) *connection {
	c := &connection{
		front: f, socket: socket, addr: addrPort(socket.RemoteAddr()), local: addrPort(socket.LocalAddr()),
		attached: make(chan struct{}), awaited: map[*remoting.Command]chan<- *remoting.Command{},
	}
	c.storeHost = c.local.String()
	c.presences = presences{byID: map[string]*presence{}, notes: f.requests.Notes(), expiry: f.opts.ClientExpiry}
	c.outbox = outbox{meter: &c.meter, expansions: f.expansions, done: make(chan struct{})}
	c.drained.L = &c.outbox.mu
	c.limits = f.requests.Client(c)
	c.meter.Open(f.Relay.Connections, socket, c)
	c.relayed = f.Relay.Attach(socket, c)
	close(c.attached)
	return c
}

// Edge implements relay.Service.
func (f *Front) Edge(endpoint relay.Endpoint) relay.Edge { return endpoint.Terminal.(*connection) }

// Close ends the connection at once.
func (c *connection) Close() { c.Abort(net.ErrClosed) }

// Abort is Close with a cause.
func (c *connection) Abort(cause error) {
	c.closing.Do(func() {
		c.socket.Close()
		c.discard()
		go func() {
			<-c.attached
			if c.front.isStopping() { // its client is moving, and not leaving
				c.relayed.Dismiss()
			}
			c.relayed.End(cause)
			c.meter.Close()
		}()
	})
}

// pass gives a request to the relay, and returns where its outcome will come. The reply
// counts as unwritten until it is given to taken.
func (c *connection) pass(request *remoting.Command) <-chan *remoting.Command {
	outcome := make(chan *remoting.Command, 1)
	c.mu.Lock()
	c.awaited[request] = outcome
	c.mu.Unlock()
	c.relayed.Arrive(request)
	return outcome
}

// await returns a request's reply, which the relay gives within a bounded time.
func (c *connection) await(outcome <-chan *remoting.Command) *remoting.Command {
	select {
	case reply := <-outcome:
		return reply
	case <-c.done:
		return relay.UnansweredReply(true)
	}
}

// taken says that a reply has been written, or dropped.
func (c *connection) taken(reply *remoting.Command) { c.release(costOf(reply)) }

// costOf is never zero, so that Flush waits for every reply.
func costOf(reply *remoting.Command) int { return 1 + len(reply.Body) }

// ask returns the body of the leader's reply to a request.
func (c *connection) ask(request *remoting.Command) ([]byte, error) {
	reply := c.await(c.pass(request))
	defer c.taken(reply)
	return reply.Body, errorIn(reply)
}

// askJSON is ask for a reply that is no response of the protocol.
func (c *connection) askJSON[T any](request *remoting.Command, into *T) error {
	body, err := c.ask(request)
	if err != nil {
		return err
	}
	return remoting.Unmarshal(body, into)
}

// Reply implements relay.Terminal. It keeps the reply, which neither a session nor a channel uses again.
func (c *connection) Reply(request, reply *remoting.Command) {
	c.mu.Lock()
	outcome := c.awaited[request]
	delete(c.awaited, request)
	c.mu.Unlock()
	c.charge(costOf(reply))
	outcome <- reply
}

// Call implements relay.Terminal.
func (c *connection) Call(context.Context, *remoting.Command) (*remoting.Command, error) {
	return nil, message.Errorf(message.Invalid, "a gRPC client takes no questions")
}

// Arrive, Deadline, Failed and Repeatable implement relay.Edge. A call has been authenticated
// before it is passed on, and every client understands every failure.

func (c *connection) Arrive(*remoting.Command) *remoting.Command { return nil }
func (c *connection) Deadline(*remoting.Command) time.Duration   { return 0 }

func (c *connection) Failed(_ *remoting.Command, failure relay.Failure) (*remoting.Command, bool) {
	return failure.Reply, false
}

func (c *connection) Repeatable(request *remoting.Command) bool {
	return handlers[request.Code].repeatable
}
