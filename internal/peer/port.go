// Package peer is how nodes reach each other: one authenticated listener for the
// process, dialling, and the framing of messages. Each group has an Endpoint on the
// Port, on which services register named channels.
//
// Invariants:
//   - With a cluster key, every connection starts with mutual TLS, and nothing of a group
//     is told before that. Without one, peers are plain and are dialled only on loopback.
//   - A handler sees only callers that have its endpoint's label and share a version
//     of the protocol with this node.
//   - An endpoint's connections, dialled or accepted, close when its context ends.
package peer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/time/rate"

	"github.com/keelmq/keelmq/internal/secure"
)

const (
	handshakeTimeout = 5 * time.Second
	refusalLogGap    = 10 * time.Second
)

// Options describes a port.
type Options struct {
	// Listener is nil for a port that only dials.
	Listener net.Listener
	// Key, which is optional on loopback, is what nodes prove to each other.
	Key    *secure.ClusterKey
	Logger hclog.Logger
}

// Port is a process's peer port.
type Port struct {
	opts    Options
	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup
	start   sync.Once
	// These pace the log, since a refused node tries again many times a second.
	// Each has its own, so that strangers cannot hide this node's trouble.
	dialled, accepted, failed rate.Sometimes

	mu        sync.Mutex
	endpoints map[string]*Endpoint
}

// NewPort returns a port that accepts nobody until an endpoint listens.
func NewPort(opts Options) *Port {
	p := &Port{opts: opts, endpoints: map[string]*Endpoint{}}
	p.dialled.Interval, p.accepted.Interval, p.failed.Interval = refusalLogGap, refusalLogGap, refusalLogGap
	p.ctx, p.cancel = context.WithCancel(context.Background())
	return p
}

// Close closes the listener and waits for the handlers, so the endpoints' contexts must have ended.
func (p *Port) Close() {
	p.cancel()
	if p.opts.Listener != nil {
		p.opts.Listener.Close()
	}
	p.workers.Wait()
}

func (p *Port) acceptLoop() {
	for {
		socket, err := p.opts.Listener.Accept()
		if err == nil {
			p.workers.Go(func() { p.accept(newConn(p.ctx, socket)) })
			continue
		}
		if errors.Is(err, net.ErrClosed) || p.ctx.Err() != nil {
			return
		}
		p.failed.Do(func() { p.opts.Logger.Error("cannot accept a peer's connection", "error", err) })
		time.Sleep(50 * time.Millisecond)
	}
}

func (p *Port) accept(c *Conn) {
	defer c.Close()
	_ = c.SetDeadline(time.Now().Add(handshakeTimeout)) // a dead socket fails the read too
	if !p.secureAccepted(c) {
		return
	}
	var h Hello
	kind, payload, err := c.Receive(MaxHelloSize)
	if err != nil || kind != kindHello || json.Unmarshal(payload, &h) != nil {
		return
	}
	if !h.sharesProtocol() {
		p.failed.Do(func() {
			p.opts.Logger.Error("refused a member that runs another version of keelmq: stop all members, and start them with one version",
				"from", c.RemoteAddr(), "error", fmt.Errorf("it speaks peer protocol %d, and this node %d", h.Protocol, protocol))
		})
		c.refuse(fmt.Sprintf("it speaks peer protocol %d, not %d: stop all members, and start them with one version of keelmq", protocol, h.Protocol))
		return
	}
	endpoint, handler, refusal := p.route(h)
	if refusal != "" {
		c.refuse(refusal)
		return
	}
	defer endpoint.calls.Done()
	c.closeWith(endpoint.ctx)
	handler(c, payload)
}

// route finds who serves a caller. Unless it refuses, it counts a call on the endpoint.
func (p *Port) route(h Hello) (_ *Endpoint, _ handler, refusal string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	e := p.endpoints[h.Label]
	switch {
	case len(p.endpoints) == 0 || e != nil && e.ctx.Err() != nil:
		return nil, nil, "it is stopping"
	case e == nil:
		labels := strings.Join(slices.Sorted(maps.Keys(p.endpoints)), " and ")
		return nil, nil, fmt.Sprintf("it serves %s, not %s: check --cluster-name and --broker-name", labels, h.Label)
	case e.handlers[h.Channel] == nil:
		return nil, nil, fmt.Sprintf("it serves no channel %.40q now", h.Channel)
	}
	e.calls.Add(1)
	return e, e.handlers[h.Channel], ""
}
