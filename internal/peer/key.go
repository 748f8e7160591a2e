package peer

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"

	"github.com/keelmq/keelmq/internal/secure"
)

var (
	errNoKey    = errors.New("it has no cluster key and this node has one: give both the same --cluster-key-file")
	errOwnKey   = errors.New("it has a cluster key and this node has none: give both the same --cluster-key-file")
	errNeedsKey = errors.New(`it is not on loopback, and this node has no cluster key: "keelmq init" makes one, for --cluster-key-file`)
)

// connect opens a connection to a peer port.
func (p *Port) connect(ctx context.Context, addr string) (net.Conn, error) {
	if p.opts.Key == nil && !secure.Loopback(addr) {
		return nil, errNeedsKey
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil || p.opts.Key == nil {
		return conn, err
	}
	return secure.Client(ctx, conn, p.opts.Key.Config())
}

// explainDial names and logs the cause of a failure that comes from the keys.
func (p *Port) explainDial(addr string, err error) error {
	plain, isPlain := errors.AsType[tls.RecordHeaderError](err)
	refused, isRefusal := errors.AsType[*RefusedError](err)
	switch {
	case secure.IsOtherKey(err):
		err = secure.ErrOtherKey
	case isPlain && plain.RecordHeader[0] == byte(kindHello):
		err = errNoKey
	case isRefusal && refused.WantsKey:
		err = errOwnKey
	case !errors.Is(err, errNeedsKey):
		return err
	}
	p.dialled.Do(func() { p.opts.Logger.Error("cannot talk to a peer", "address", addr, "cause", err) })
	return fmt.Errorf("the node at %s: %w", addr, err)
}

// secureAccepted makes c a TLS connection if this node has a key. It reports whether the caller may go on.
func (p *Port) secureAccepted(c *Conn) bool {
	first, err := c.in.Peek(1)
	if err != nil {
		return false
	}
	switch keyed := p.opts.Key != nil; {
	case keyed && first[0] == secure.FirstByte:
		early, _ := c.in.Peek(c.in.Buffered()) // they are in the buffer
		conn := secure.Server(c.Conn, slices.Clone(early), p.opts.Key.Config())
		err = conn.Handshake()
		if err == nil {
			c.Conn, c.in = conn, bufio.NewReader(conn)
			return true
		}
		if !secure.IsOtherKey(err) {
			p.opts.Logger.Debug("a handshake on the peer port failed", "from", c.RemoteAddr(), "error", err)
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
	p.accepted.Do(func() { p.opts.Logger.Error("refused a peer", "from", c.RemoteAddr(), "cause", err) })
	if !errors.Is(err, secure.ErrOtherKey) {
		_ = c.answer(&Welcome{Refusal: "the cluster key", WantsKey: p.opts.Key != nil}) // it is refused either way
	}
	// Closing with bytes unread would reset the connection, and the caller might never see why.
	_, _ = io.CopyN(io.Discard, c.in, MaxHelloSize)
	return false
}
