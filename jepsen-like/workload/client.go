package workload

import (
	"context"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/keelmq/keelmq/jepsen-like/cluster"
	"github.com/keelmq/keelmq/jepsen-like/history"
	"github.com/keelmq/keelmq/remoting"
)

const (
	// A pinned client outwaits the relay, so that it hears of definite failures.
	pinnedTimeout = 4 * time.Second
	// A roaming client soon tries another node, while its request may still be on its way.
	roamingTimeout = 700 * time.Millisecond
)

// A client has one connection at a time: to the node it is pinned to, or else to a random one, which it
// leaves after an error.
type client struct {
	*Env
	name    string
	pinned  *cluster.Node
	timeout time.Duration
	sent    int // by newMessage

	mu     sync.Mutex
	rng    *rand.Rand
	node   *cluster.Node
	socket *net.TCPConn
	conn   *remoting.Conn
}

func (e *Env) newClient(name string, pinned *cluster.Node) *client {
	c := &client{Env: e, name: name, pinned: pinned, timeout: roamingTimeout, rng: e.rand(name + " nodes")}
	if pinned != nil {
		c.timeout = pinnedTimeout
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.clients = append(e.clients, c)
	return c
}

func (c *client) connect(ctx context.Context) (*remoting.Conn, *cluster.Node, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.conn != nil {
		select {
		case <-c.conn.Done():
		default:
			return c.conn, c.node, nil
		}
	}
	if c.node = c.pinned; c.node == nil {
		c.node = c.cluster.Nodes[c.rng.IntN(len(c.cluster.Nodes))]
	}
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", c.node.BrokerAddr)
	if err != nil {
		return nil, c.node, err
	}
	conn := remoting.NewConn(socket)
	c.socket, c.conn = socket.(*net.TCPConn), conn
	go func() { _ = conn.Serve(c.queueCheck) }() // the cause reaches each open call
	return conn, c.node, nil
}

// abort resets the connection, as the death of a process does.
func (c *client) abort() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.conn != nil {
		_ = c.socket.SetLinger(0)
		c.conn.Close()
	}
}

// call sends one request and fills in op up to its outcome. It returns the reply if its code is Success or
// one of answers, and else nil. The caller adds what the reply says, and records op.
func (c *client) call(op *history.Op, request *remoting.Command, answers ...remoting.Code) *remoting.Command {
	ctx, cancel := context.WithTimeout(c.life, c.timeout)
	defer cancel()
	op.Client, op.Start = c.name, c.rec.Now()
	conn, node, err := c.connect(ctx)
	if op.Node = node.Name; err != nil {
		op.Outcome, op.Error = history.Failed, err.Error()
		return nil
	}
	reply, err := conn.Call(ctx, request)
	switch {
	case err != nil:
		op.Outcome, op.Error = history.Unknown, err.Error()
	case reply.Code == remoting.Success || slices.Contains(answers, reply.Code):
		op.Outcome = history.OK
		return reply
	case reply.Code == remoting.SystemError:
		op.Outcome, op.Error = history.Unknown, reply.Err().Error()
	default:
		op.Outcome, op.Error = history.Failed, reply.Err().Error()
		op.BadReply = reply.Code != remoting.ServiceNotAvailable
	}
	if c.pinned == nil {
		conn.Close()
	}
	return nil
}

// do is call for a request whose reply says no more than its code.
func (c *client) do(op history.Op, request *remoting.Command) history.Outcome {
	c.call(&op, request)
	c.rec.Finish(op)
	return op.Outcome
}

// malformed marks op if its reply could not be read.
func malformed(op *history.Op, err error) {
	if err != nil {
		op.Outcome, op.Error, op.BadReply = history.Unknown, err.Error(), true
	}
}
