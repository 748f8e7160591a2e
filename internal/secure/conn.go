package secure

import (
	"context"
	"crypto/tls"
	"net"
	"sync"
	"time"
)

const (
	// HandshakeTimeout is how long a client may take over its handshake.
	HandshakeTimeout = 10 * time.Second
	// FirstByte opens every TLS connection. No RocketMQ frame is long enough to start with it.
	FirstByte = 0x16

	recordSize = 16 << 10
	// flushSize is how much ciphertext goes to the kernel at a time.
	flushSize = 256 << 10
)

// Conn is a TLS connection that writes full records, many to a system call.
type Conn struct {
	*tls.Conn
	socket  *socket
	writing sync.Mutex
}

// socket lies under TLS, which writes each record on its own.
type socket struct {
	net.Conn
	// early is what was read before the connection was known to be TLS.
	early []byte

	mu   sync.Mutex // a Read can write too
	held *scratch   // set during a long write
}

// scratch is the memory of one long write.
type scratch struct{ plain, sealed []byte }

var scratches = sync.Pool{New: func() any { return &scratch{plain: make([]byte, 0, recordSize)} }}

// Server returns the server's end of TLS on conn, from which early was already read.
func Server(conn net.Conn, early []byte, config *tls.Config) *Conn {
	s := &socket{Conn: conn, early: early}
	return &Conn{Conn: tls.Server(s, config), socket: s}
}

// Client does the client's handshake on conn, and closes conn if that fails.
func Client(ctx context.Context, conn net.Conn, config *tls.Config) (*Conn, error) {
	s := &socket{Conn: conn}
	c := &Conn{Conn: tls.Client(s, config), socket: s}
	if err := c.HandshakeContext(ctx); err != nil {
		conn.Close()
		return nil, err
	}
	return c, nil
}

// Close closes the socket at once.
func (c *Conn) Close() error { return c.socket.Close() }

func (c *Conn) Write(b []byte) (int, error) {
	if err := c.WriteAll(b); err != nil {
		return 0, err
	}
	return len(b), nil
}

// WriteAll writes parts as if they were one. It copies only what fills no record.
func (c *Conn) WriteAll(parts ...[]byte) (err error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	if len(parts) == 1 && len(parts[0]) <= recordSize {
		_, err = c.Conn.Write(parts[0])
		return err
	}
	if err := c.Handshake(); err != nil { // its messages must not be held back
		return err
	}
	s := scratches.Get().(*scratch)
	defer scratches.Put(s)
	c.socket.hold(s)
	err = c.seal(s.plain, parts)
	if flushErr := c.socket.release(); err == nil {
		err = flushErr
	}
	return err
}

func (c *Conn) seal(record []byte, parts [][]byte) (err error) {
	for _, part := range parts {
		for len(part) > 0 && err == nil {
			if whole := len(part) - len(part)%recordSize; whole > 0 && len(record) == 0 {
				_, err = c.Conn.Write(part[:whole])
				part = part[whole:]
				continue
			}
			n := min(len(part), recordSize-len(record))
			if record, part = append(record, part[:n]...), part[n:]; len(record) == recordSize {
				_, err = c.Conn.Write(record)
				record = record[:0]
			}
		}
	}
	if err == nil && len(record) > 0 {
		_, err = c.Conn.Write(record)
	}
	return err
}

func (s *socket) Read(b []byte) (int, error) {
	if s.early == nil {
		return s.Conn.Read(b)
	}
	n := copy(b, s.early)
	if s.early = s.early[n:]; len(s.early) == 0 {
		s.early = nil
	}
	return n, nil
}

func (s *socket) Write(b []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.held == nil {
		return s.Conn.Write(b)
	}
	if s.held.sealed = append(s.held.sealed, b...); len(s.held.sealed) < flushSize {
		return len(b), nil
	}
	return len(b), s.flush()
}

func (s *socket) hold(in *scratch) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.held = in
}

func (s *socket) release() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.flush()
	s.held = nil
	return err
}

func (s *socket) flush() (err error) {
	if len(s.held.sealed) > 0 {
		_, err = s.Conn.Write(s.held.sealed)
		s.held.sealed = s.held.sealed[:0]
	}
	return err
}
