package relay

import (
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/keelmq/keelmq/internal/admission"
	"github.com/keelmq/keelmq/remoting"
)

// client is one connection to this node. Requests go straight from its reader to
// the link while that is flowing, and are otherwise held for steer.
type client struct {
	Terminal
	server     *Server
	edge       Edge
	addr, host netip.AddrPort
	serial     uint64
	wake       chan struct{}
	arrived    atomic.Uint64
	forwarded  atomic.Int64
	finished   sync.WaitGroup // done once steer has closed the connection

	mu       sync.Mutex
	readable sync.Cond // the reader may go on: see awaitReadable
	state    state
	parting  parting
	// link is nil while unlinked. Only steer changes it.
	link      link
	out       int // requests that the link owes an outcome
	held      []*request
	heldBytes int
	// steering is nil until there is something to steer, and steered says that a
	// goroutine runs it.
	steering *steering
	steered  bool
}

// request is a Responder that reports back to its client.
type request struct {
	*remoting.Command
	client *client
	order  uint64
	since  time.Time // when it was first held
	sent   bool      // an earlier leader may have acted on it
	own    bool      // made here, so the client gets no reply
	// overdue, if the request has a deadline, answers it then.
	overdue *time.Timer
}

func newClient(s *Server, socket net.Conn, terminal Terminal) *client {
	c := &client{Terminal: terminal, server: s, host: s.Host, serial: s.accepted.Add(1), wake: make(chan struct{}, 1)}
	c.readable.L, c.addr = &c.mu, addrPort(socket.RemoteAddr())
	if !c.host.Addr().IsValid() {
		c.host = netip.AddrPortFrom(addrPort(socket.LocalAddr()).Addr(), c.host.Port())
	}
	c.finished.Add(1)
	c.edge = s.Service.Edge(Endpoint{Client: c.addr, Local: addrPort(socket.LocalAddr()), HangUp: c.Close, Terminal: terminal})
	return c
}

func addrPort(addr net.Addr) netip.AddrPort {
	ap := addr.(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(ap.Addr().Unmap().WithZone(""), ap.Port())
}

func (c *client) Addr() netip.AddrPort { return c.addr }
func (c *client) Host() netip.AddrPort { return c.host }

// Close disconnects the client from this side.
func (c *client) Close() {
	c.leave(dismissed)
	c.Terminal.Close()
}

// serve reads the requests of a client that speaks remoting.
func (c *client) serve(conn *remoting.Conn, meter *admission.Meter) {
	c.end(conn.Serve(func(command *remoting.Command) {
		if isPull(command) && meter.Chunk() > maxPinned {
			unpin(command)
		}
		c.arrive(command)
	}))
}

// end waits until the leader has been told that the connection is gone.
func (c *client) end(cause error) {
	defer c.server.forget(c)
	c.server.ended(c.addr, cause)
	c.leave(hungUp)
	c.finished.Wait()
}

func (c *client) leave(why parting) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.parting == staying {
		c.parting = why
		c.state.pause()
		c.readable.Broadcast()
		c.signal()
	}
}

// signal has steer look at the connection again. The caller holds c.mu.
func (c *client) signal() {
	if c.steering == nil {
		c.steering = &steering{client: c}
	}
	if !c.steered {
		c.steered = true
		go c.steering.steer()
		return
	}
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

// review is signal for an event that matters only if the client has used a leader.
func (c *client) review() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.steering != nil {
		c.signal()
	}
}

func (c *client) arrive(command *remoting.Command) {
	c.WaitWritable()
	if !command.Code.FromClients() {
		c.answer(command, remoting.NotSupported(command.Code), OnArrival)
		return
	}
	reply := c.edge.Arrive(command)
	if reply != nil {
		c.answer(command, reply, OnArrival)
		return
	}
	r := &request{Command: command, client: c, order: c.arrived.Add(1)}
	if deadline := c.edge.Deadline(command); deadline > 0 {
		r.overdue = time.AfterFunc(deadline, func() { c.answer(command, UnansweredReply(true), NoLeader) })
	}
	c.mu.Lock()
	link, direct, parting := c.link, c.state == flowing, c.parting
	if direct {
		c.out++
	} else if parting == staying {
		c.hold(r)
	}
	c.mu.Unlock()
	if direct {
		link.send(r)
		link.waitWritable()
	} else if parting != staying {
		r.giveUp()
	}
	if !direct || c.server.Connections.Relayed.Exceeded() {
		c.awaitReadable()
	}
}

// settle notes that the link owes one outcome less. failed ends its use.
func (c *client) settle(failed bool, again *request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.out--
	if failed {
		c.state.moveTo(broken)
	}
	if again != nil && c.state != closed { // or it would count in the budget for ever
		c.hold(again)
	}
	if c.state != flowing {
		c.signal()
	}
	c.readable.Broadcast()
}

func (r *request) Reply(reply *remoting.Command) {
	r.answer(reply, ByLeader)
	r.client.settle(false, nil)
}

func (r *request) Bounce() {
	if r.own && r.Code != remoting.EndSession {
		r.client.settle(true, nil) // the next link gets its own replay
		return
	}
	r.sent = r.sent || r.client.edge.Repeatable(r.Command) // those also bounce when in doubt
	r.client.settle(true, r)
}

// lost deals with a request whose link failed after it was sent.
func (r *request) lost() {
	r.sent = true
	if r.own || r.client.edge.Repeatable(r.Command) {
		r.Bounce()
		return
	}
	r.giveUp()
	r.client.settle(true, nil)
}

func (r *request) giveUp() { r.answer(UnansweredReply(r.sent), NoLeader) }

func (r *request) answer(reply *remoting.Command, stage Stage) {
	if r.own {
		return
	}
	inTime := r.overdue == nil || r.overdue.Stop()
	if inTime {
		r.client.answer(r.Command, reply, stage)
	}
}

// answer gives the client a request's outcome, in the form that its edge chooses.
func (c *client) answer(command, reply *remoting.Command, stage Stage) {
	carry := false
	if reply.Code != remoting.Success {
		reply, carry = c.edge.Failed(command, Failure{Reply: reply, Stage: stage})
	}
	if carry {
		c.server.carry(c, command)
	}
	if reply != nil {
		c.Reply(command, reply)
	}
}
