package peer

import (
	"context"
	"encoding/json"
	"sync"
	"time"
)

// Endpoint is one group's share of a port.
type Endpoint struct {
	port     *Port
	label    string
	ctx      context.Context
	handlers map[Channel]handler // under the port's lock
	calls    sync.WaitGroup
}

// handler answers a caller's hello, and serves the connection.
type handler func(c *Conn, hello []byte)

// Endpoint takes the calls that name a label, until ctx ends. Labels on one port must differ.
func (p *Port) Endpoint(ctx context.Context, label string) *Endpoint {
	e := &Endpoint{port: p, label: label, ctx: ctx, handlers: map[Channel]handler{}}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.endpoints[label] = e
	return e
}

// Handle registers a channel. admit gets each caller's hello, decoded as H, and returns
// the answer and how to serve the connection. It is closed after that, or at once if serve is nil.
func Handle[H any](e *Endpoint, channel Channel, admit func(*H) (_ Answer, serve func(*Conn))) {
	e.port.mu.Lock()
	defer e.port.mu.Unlock()
	e.handlers[channel] = func(c *Conn, payload []byte) {
		var hello H
		if json.Unmarshal(payload, &hello) != nil {
			return
		}
		answer, serve := admit(&hello)
		if c.answer(answer) == nil && serve != nil {
			_ = c.SetDeadline(time.Time{}) // a dead socket fails the next read too
			serve(c)
		}
	}
}

// Listen makes the port accept callers, unless it does already. Until then they wait.
func (e *Endpoint) Listen() {
	if p := e.port; p.opts.Listener != nil {
		p.start.Do(func() { p.workers.Go(p.acceptLoop) })
	}
}

// Dial opens a channel to the endpoint with the same label at addr. ctx bounds only the
// handshake. It fills in the answer, also when that is a refusal, which is a *RefusedError.
func (e *Endpoint) Dial(ctx context.Context, addr string, g Greeting, a Answer) (*Conn, error) {
	h := g.hello()
	h.Label, h.Protocol, h.OldestProtocol = e.label, protocol, oldestProtocol
	socket, err := e.port.connect(ctx, addr)
	if err != nil {
		return nil, e.port.explainDial(addr, err)
	}
	c := newConn(e.ctx, socket)
	if err := c.shakeHands(ctx, addr, g, a); err != nil {
		c.Close()
		return nil, e.port.explainDial(addr, err)
	}
	return c, nil
}

// Close waits for the endpoint's handlers, once its context has ended.
func (e *Endpoint) Close() {
	e.port.mu.Lock()
	if e.port.endpoints[e.label] == e {
		delete(e.port.endpoints, e.label)
	}
	e.port.mu.Unlock()
	e.calls.Wait()
}
