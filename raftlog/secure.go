package raftlog

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/keelmq/keelmq/internal/secure"
)

// With a cluster key, every channel starts with mutual TLS, and nothing of the
// group is told before that. Without one, peers are plain and only on loopback.

var (
	errNoKey    = errors.New("it has no cluster key and this node has one: give both the same --cluster-key-file")
	errOwnKey   = errors.New("it has a cluster key and this node has none: give both the same --cluster-key-file")
	errNeedsKey = errors.New(`it is not on loopback, and this node has no cluster key: "keelmq init" makes one, for --cluster-key-file`)
)

const (
	refusalLogGap = 10 * time.Second
	// maxRelayHandshakes keeps the thousands of relays that follow an election
	// from starving the new leader's pings of CPU, which would cause the next one.
	maxRelayHandshakes = 16
)

// guard is the state of the checks on peers.
type guard struct {
	// These pace the log, since a refused node tries again many times a second.
	// Each direction has its own, so that strangers cannot hide this node's trouble.
	dialled, accepted rate.Sometimes
	relays            chan struct{}
}

func newGuard() *guard {
	return &guard{rate.Sometimes{Interval: refusalLogGap}, rate.Sometimes{Interval: refusalLogGap}, make(chan struct{}, maxRelayHandshakes)}
}

// connect opens a connection to a peer port.
func (g *Group) connect(ctx context.Context, addr string, use channel) (net.Conn, error) {
	if g.opts.Key == nil && !secure.Loopback(addr) {
		return nil, errNeedsKey
	}
	if g.opts.Key != nil && use == channelRelay {
		select {
		case g.guard.relays <- struct{}{}:
			defer func() { <-g.guard.relays }()
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil || g.opts.Key == nil {
		return conn, err
	}
	return secure.Client(ctx, conn, g.opts.Key.Config())
}

// explainDial names and logs the cause of a failure that comes from the keys.
func (g *Group) explainDial(addr string, err error) error {
	plain, isPlain := errors.AsType[tls.RecordHeaderError](err)
	refused, isRefusal := errors.AsType[*refusedError](err)
	switch {
	case secure.IsOtherKey(err):
		err = secure.ErrOtherKey
	case isPlain && plain.RecordHeader[0] == byte(msgHello):
		err = errNoKey
	case isRefusal && refused.WantsKey:
		err = errOwnKey
	case !errors.Is(err, errNeedsKey):
		return err
	}
	g.guard.dialled.Do(func() { g.logger.Error("cannot talk to a peer", "address", addr, "cause", err) })
	return fmt.Errorf("the node at %s: %w", addr, err)
}

// secureAccepted makes c a TLS link if this node has a key. It reports whether the caller may go on.
func (g *Group) secureAccepted(c *link) bool {
	first, err := c.in.Peek(1)
	if err != nil {
		return false
	}
	switch keyed := g.opts.Key != nil; {
	case keyed && first[0] == secure.FirstByte:
		early, _ := c.in.Peek(c.in.Buffered()) // they are in the buffer
		conn := secure.Server(c.Conn, slices.Clone(early), g.opts.Key.Config())
		if err = conn.Handshake(); err == nil {
			c.Conn, c.in = conn, bufio.NewReader(conn)
			return true
		}
		if !secure.IsOtherKey(err) {
			g.logger.Debug("a handshake on the peer port failed", "from", c.RemoteAddr(), "error", err)
			return false
		}
		err = secure.ErrOtherKey
	case keyed:
		err = errNoKey
	case first[0] == secure.FirstByte:
		err = errOwnKey
	default:
		return true
	}
	g.guard.accepted.Do(func() { g.logger.Error("refused a peer", "from", c.RemoteAddr(), "cause", err) })
	if !errors.Is(err, secure.ErrOtherKey) {
		_ = c.send(msgHello, marshal(welcome{Refusal: "the cluster key", WantsKey: g.opts.Key != nil})) // it is refused either way
	}
	// Closing with bytes unread would reset the connection, and the caller might never see why.
	_, _ = io.CopyN(io.Discard, c.in, maxHelloSize)
	return false
}
