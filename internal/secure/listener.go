package secure

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Mode says which clients a port takes. The names are RocketMQ's.
type Mode string

// The modes.
const (
	Disabled   Mode = "disabled"
	Permissive Mode = "permissive"
	Enforcing  Mode = "enforcing"
)

// Check refuses any other mode.
func (m Mode) Check() error {
	if m != Disabled && m != Permissive && m != Enforcing {
		return fmt.Errorf("%q is not disabled, permissive or enforcing", m)
	}
	return nil
}

// ErrPlain is the refusal of a client that does not use TLS.
var ErrPlain = errors.New("it does not use TLS, which this port enforces")

// Listener tells TLS clients from plain ones by their first byte. Its connections
// do that in their first Read, so the client must be the one that speaks first.
type Listener struct {
	net.Listener
	Config *tls.Config
	// Enforce closes plain connections, and those that stay silent.
	Enforce bool
	// Patience bounds a handshake.
	Patience time.Duration
	// Refused is told why a client was turned away.
	Refused func(client net.Addr, cause error)
}

// Accept returns an *Accepted.
func (l *Listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &Accepted{Conn: conn, listener: l}
	if l.Enforce {
		c.silence = time.AfterFunc(l.Patience, func() { conn.Close() })
	}
	return c, nil
}

// Accepted is a client's connection, plain or TLS.
type Accepted struct {
	net.Conn
	listener *Listener
	silence  *time.Timer

	opening sync.Mutex
	plain   atomic.Bool
	secured atomic.Pointer[Conn]
}

// NetConn returns the socket.
func (c *Accepted) NetConn() net.Conn { return c.Conn }

// TLS returns the state of the connection's TLS, or nil if it has none.
func (c *Accepted) TLS() *tls.ConnectionState {
	if secured := c.secured.Load(); secured != nil {
		return new(secured.ConnectionState())
	}
	return nil
}

func (c *Accepted) stream() net.Conn {
	if c.plain.Load() {
		return c.Conn
	}
	if secured := c.secured.Load(); secured != nil {
		return secured
	}
	return nil
}

func (c *Accepted) Read(b []byte) (int, error) {
	if stream := c.stream(); stream != nil {
		return stream.Read(b)
	}
	return c.open(b)
}

func (c *Accepted) Write(b []byte) (int, error) {
	if stream := c.stream(); stream != nil {
		return stream.Write(b)
	}
	return 0, errors.New("the client has not said whether it uses TLS")
}

// Close closes the socket at once.
func (c *Accepted) Close() error {
	if c.silence != nil {
		c.silence.Stop()
	}
	return c.Conn.Close()
}

func (c *Accepted) open(b []byte) (int, error) {
	c.opening.Lock()
	defer c.opening.Unlock()
	if stream := c.stream(); stream != nil {
		return stream.Read(b)
	}
	n, err := c.Conn.Read(b)
	switch {
	case n == 0:
		return 0, err
	case b[0] == FirstByte:
		err = c.handshake(slices.Clone(b[:n]))
	case c.listener.Enforce:
		err = ErrPlain
	default:
		c.plain.Store(true)
		return n, err
	}
	if err != nil {
		c.listener.Refused(c.RemoteAddr(), err)
		c.Close()
		return 0, err
	}
	return c.stream().Read(b)
}

func (c *Accepted) handshake(early []byte) error {
	if c.silence != nil {
		c.silence.Stop()
	}
	// A context, since the socket's deadlines are the caller's.
	ctx, cancel := context.WithTimeout(context.Background(), c.listener.Patience)
	defer cancel()
	secured := Server(c.Conn, early, c.listener.Config)
	if err := secured.HandshakeContext(ctx); err != nil {
		return fmt.Errorf("its TLS handshake failed: %w", err)
	}
	c.secured.Store(secured)
	return nil
}
