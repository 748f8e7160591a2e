package relay

import (
	"cmp"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/keelmq/keelmq/raftlog"
	"github.com/keelmq/keelmq/remoting"
)

// maxHeldBytes is how much of one connection's requests may wait for a leader
// before the connection is no longer read.
const maxHeldBytes = 4 << 20

// parting is why a connection is ending.
type parting uint8

const (
	staying parting = iota
	hungUp          // by the client
	dismissed
)

// client is one connection to this node. Requests go straight from its reader to
// the link while that is flowing, and are otherwise held for steer.
type client struct {
	*remoting.Conn
	server     *Server
	edge       remoting.Edge
	addr, host netip.AddrPort
	wake       chan struct{}
	arrived    uint64 // counted by the reader

	mu        sync.Mutex
	room      sync.Cond
	flowing   link
	broken    bool // the current link has turned a request away, or failed
	out       int  // requests that the current link owes an outcome
	held      []*request
	heldBytes int
	parting   parting
}

// request is a Responder that reports back to its client.
type request struct {
	*remoting.Command
	client *client
	order  uint64
	since  time.Time // when it was first held
	sent   bool      // an earlier leader may have acted on it
	own    bool      // made here, so the client gets no reply
}

func newClient(s *Server, socket net.Conn) *client {
	c := &client{Conn: remoting.NewConn(socket), server: s, host: s.Host, wake: make(chan struct{}, 1)}
	c.room.L, c.addr = &c.mu, addrPort(socket.RemoteAddr())
	if !c.host.Addr().IsValid() {
		c.host = netip.AddrPortFrom(addrPort(socket.LocalAddr()).Addr(), c.host.Port())
	}
	c.edge = s.Service.Edge(c.Close)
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
	c.Conn.Close()
}

func (c *client) serve() {
	defer c.server.forget(c)
	var steering sync.WaitGroup
	steering.Go(c.steer)
	if err := c.Serve(c.arrive); errors.Is(err, remoting.ErrMalformed) {
		c.server.Logger.Warn("closed a connection that does not speak the protocol", "client", c.addr, "error", err)
	}
	c.leave(hungUp)
	steering.Wait()
}

func (c *client) leave(why parting) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.parting == staying {
		c.parting, c.flowing = why, nil
		c.room.Broadcast()
		c.signal()
	}
}

func (c *client) signal() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

func (c *client) arrive(command *remoting.Command) {
	c.WaitWritable()
	if command.Code >= remoting.EndSession {
		c.Reply(command, remoting.NotSupported(command.Code))
		return
	}
	if reply := c.edge.Arrive(command); reply != nil {
		c.Reply(command, reply)
		return
	}
	c.arrived++
	r := &request{Command: command, client: c, order: c.arrived}
	c.mu.Lock()
	for c.heldBytes > maxHeldBytes && c.parting == staying {
		c.room.Wait()
	}
	link, parting := c.flowing, c.parting
	if link != nil {
		c.out++
	} else if parting == staying {
		c.hold(r)
	}
	c.mu.Unlock()
	if link != nil {
		link.send(r)
		link.waitWritable()
	} else if parting != staying {
		r.giveUp()
	}
}

func (c *client) hold(r *request) {
	if r.since.IsZero() {
		r.since = time.Now()
	}
	c.held, c.heldBytes = append(c.held, r), c.heldBytes+r.Size()
	c.signal()
}

// takeHeld removes the held requests that match, and returns them in the order
// of their arrival. The caller holds c.mu.
func (c *client) takeHeld(match func(*request) bool) (taken []*request) {
	c.held = slices.DeleteFunc(c.held, func(r *request) bool {
		if !match(r) {
			return false
		}
		taken, c.heldBytes = append(taken, r), c.heldBytes-r.Size()
		return true
	})
	c.room.Broadcast()
	slices.SortStableFunc(taken, func(a, b *request) int { return cmp.Compare(a.order, b.order) })
	return taken
}

// expire gives up on the requests that have waited for too long.
func (c *client) expire() {
	c.mu.Lock()
	expired := c.takeHeld(func(r *request) bool { return time.Since(r.since) >= raftlog.Patience })
	c.mu.Unlock()
	for _, r := range expired {
		r.giveUp()
	}
}

// settle notes that the link owes one outcome less. failed ends its use.
func (c *client) settle(failed bool, again *request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.out--; failed {
		c.broken, c.flowing = true, nil
	}
	if again != nil {
		c.hold(again)
	}
	if c.flowing == nil {
		c.signal()
	}
}

func (r *request) Reply(reply *remoting.Command) {
	if !r.own {
		r.client.Reply(r.Command, reply)
	}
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
	if r.sent = true; r.own || r.client.edge.Repeatable(r.Command) {
		r.Bounce()
		return
	}
	r.giveUp()
	r.client.settle(true, nil)
}

func (r *request) giveUp() {
	if reply := r.client.edge.Unanswered(r.Command, r.sent); reply != nil && !r.own {
		r.client.Reply(r.Command, reply)
	}
}
