package cluster

import (
	"errors"
	"net"
	"slices"
	"sync"
	"time"
)

// Rule impairs the bytes that one node sends to another, whichever of them dialled.
type Rule struct {
	From, To string
	// Cut holds the bytes back, and the news of a close, as TCP does while packets are dropped.
	Cut   bool
	Delay time.Duration
}

// Network is a loopback proxy on each directed link between nodes.
type Network struct {
	wg sync.WaitGroup

	mu        sync.Mutex
	changed   sync.Cond // rules were lifted, or a tunnel ended
	rules     []*Rule
	listeners []net.Listener
	tunnels   map[*tunnel]bool
	closed    bool
}

type tunnel struct {
	from, to string
	sockets  []*net.TCPConn
}

// NewNetwork returns a network with no links.
func NewNetwork() *Network {
	n := &Network{tunnels: map[*tunnel]bool{}}
	n.changed.L = &n.mu
	return n
}

// Link returns an address that leads from one node to addr on another.
func (n *Network) Link(from, to, addr string) (string, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return "", err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.listeners = append(n.listeners, listener)
	n.wg.Go(func() {
		for {
			socket, err := listener.AcceptTCP()
			if errors.Is(err, net.ErrClosed) {
				return
			}
			if err == nil {
				n.wg.Go(func() { n.serve(&tunnel{from: from, to: to}, socket, addr) })
			}
		}
	})
	return listener.Addr().String(), nil
}

// Impose adds rules to those in force, until lift is called.
func (n *Network) Impose(rules ...Rule) (lift func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	var added []*Rule
	for _, rule := range rules {
		added = append(added, &rule)
	}
	n.rules = append(n.rules, added...)
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.rules = slices.DeleteFunc(n.rules, func(r *Rule) bool { return slices.Contains(added, r) })
		n.changed.Broadcast()
	}
}

// Reset aborts the connections between the pairs that match, dropping the bytes on their way.
func (n *Network) Reset(match func(from, to string) bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for t := range n.tunnels {
		if match(t.from, t.to) {
			n.abort(t)
		}
	}
}

// Close ends all links.
func (n *Network) Close() {
	n.mu.Lock()
	n.closed = true
	for _, listener := range n.listeners {
		_ = listener.Close()
	}
	n.mu.Unlock()
	n.Reset(func(string, string) bool { return true })
	n.wg.Wait()
}

func (n *Network) abort(t *tunnel) {
	for _, socket := range t.sockets {
		_ = socket.SetLinger(0)
		_ = socket.Close()
	}
	delete(n.tunnels, t)
	n.changed.Broadcast()
}

// adopt makes a socket part of a tunnel, and reports whether that is still open.
func (n *Network) adopt(t *tunnel, socket *net.TCPConn) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if t.sockets == nil && !n.closed {
		n.tunnels[t] = true
	}
	t.sockets = append(t.sockets, socket)
	return n.tunnels[t]
}

func (n *Network) serve(t *tunnel, caller *net.TCPConn, addr string) {
	defer func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.abort(t)
	}()
	if !n.adopt(t, caller) || !n.pass(t, t.from, t.to) {
		return
	}
	time.Sleep(n.delay(t.from, t.to) + n.delay(t.to, t.from)) // TCP's handshake, which ended at the proxy
	callee, err := net.Dial("tcp", addr)
	if err != nil || !n.adopt(t, callee.(*net.TCPConn)) {
		n.pass(t, t.to, t.from)
		return
	}
	var both sync.WaitGroup
	both.Go(func() { n.pump(t, t.from, t.to, caller, callee) })
	n.pump(t, t.to, t.from, callee, caller)
	both.Wait()
}

// pump copies one direction. Reading runs ahead of writing, so that a delay does not add up over chunks.
func (n *Network) pump(t *tunnel, from, to string, source, sink net.Conn) {
	type chunk struct {
		data []byte
		due  time.Time
	}
	chunks := make(chan chunk, 64)
	go func() {
		defer close(chunks)
		buffer := make([]byte, 32<<10)
		for {
			size, err := source.Read(buffer)
			if err != nil {
				return
			}
			chunks <- chunk{slices.Clone(buffer[:size]), time.Now().Add(n.delay(from, to))}
		}
	}()
	for c := range chunks {
		time.Sleep(time.Until(c.due))
		if n.pass(t, from, to) {
			_, _ = sink.Write(c.data) // the other direction notices a dead sink
		}
	}
	n.pass(t, from, to)
	_ = sink.Close()
}

// pass waits while the direction is cut, and reports whether the tunnel is still open.
func (n *Network) pass(t *tunnel, from, to string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	for n.tunnels[t] && slices.ContainsFunc(n.rules, func(r *Rule) bool { return r.Cut && r.From == from && r.To == to }) {
		n.changed.Wait()
	}
	return n.tunnels[t]
}

func (n *Network) delay(from, to string) (total time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, r := range n.rules {
		if r.From == from && r.To == to {
			total += r.Delay
		}
	}
	return total
}
