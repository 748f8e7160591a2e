package peer

import (
	"bufio"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net"

	"github.com/keelmq/keelmq/internal/secure"
)

// Kind says what a message is. A message is its kind, its length and its payload.
type Kind uint8

const (
	kindHello Kind = iota + 1
	// KindError answers a request that failed, with the cause as text.
	KindError
	// FirstKind is where the kinds of each channel start.
	FirstKind
)

// trustedSize is the most memory that a message gets before any of it has come.
const trustedSize = 8 << 20

var be = binary.BigEndian

// Conn is a connection between peers. After the handshake it carries messages, or any bytes.
type Conn struct {
	net.Conn
	in *bufio.Reader
	// release undoes closeWith.
	release func() bool
}

func newConn(ctx context.Context, socket net.Conn) *Conn {
	c := &Conn{Conn: socket, in: bufio.NewReader(socket)}
	c.closeWith(ctx)
	return c
}

// closeWith has the connection closed when ctx ends, in place of any earlier context.
func (c *Conn) closeWith(ctx context.Context) {
	if c.release != nil {
		c.release()
	}
	socket := c.Conn
	c.release = context.AfterFunc(ctx, func() { socket.Close() })
}

// Read goes through the buffer, which may hold more than the handshake.
func (c *Conn) Read(b []byte) (int, error) { return c.in.Read(b) }

// ReadWhole fills b, which is small, or takes nothing: it can be repeated after a timeout.
func (c *Conn) ReadWhole(b []byte) error {
	if _, err := c.in.Peek(len(b)); err != nil {
		return err
	}
	_, err := io.ReadFull(c.in, b)
	return err
}

// Close closes the connection.
func (c *Conn) Close() error {
	c.release()
	return c.Conn.Close()
}

// Send writes one message, without copying its parts.
func (c *Conn) Send(kind Kind, payload ...[]byte) error {
	size := 0
	for _, part := range payload {
		size += len(part)
	}
	parts := append(net.Buffers{be.AppendUint32([]byte{byte(kind)}, uint32(size))}, payload...)
	if conn, ok := c.Conn.(*secure.Conn); ok {
		return conn.WriteAll(parts...)
	}
	_, err := parts.WriteTo(c.Conn)
	return err
}

// Receive reads one message of at most limit bytes.
func (c *Conn) Receive(limit int) (Kind, []byte, error) {
	var header [5]byte
	if _, err := io.ReadFull(c.in, header[:]); err != nil {
		return 0, nil, err
	}
	size := int(be.Uint32(header[1:]))
	if size > limit {
		return 0, nil, fmt.Errorf("a message of %d bytes: the other side is not a keelmq peer port", size)
	}
	payload := make([]byte, min(size, trustedSize))
	_, err := io.ReadFull(c.in, payload)
	for have := len(payload); err == nil && have < size; have = len(payload) {
		payload = append(make([]byte, 0, min(size, 4*have)), payload...)[:min(size, 4*have)]
		_, err = io.ReadFull(c.in, payload[have:])
	}
	return Kind(header[0]), payload, err
}

// Exchange sends a request and returns the payload of its answer.
func (c *Conn) Exchange(kind Kind, limit int, payload ...[]byte) ([]byte, error) {
	if err := c.Send(kind, payload...); err != nil {
		return nil, err
	}
	return c.ReceiveAnswer(kind, limit)
}

// ReceiveAnswer returns the payload of the answer to a request of a kind.
func (c *Conn) ReceiveAnswer(kind Kind, limit int) ([]byte, error) {
	got, answer, err := c.Receive(limit)
	if err == nil && got != kind {
		err = fmt.Errorf("the peer answered: %.300q", answer)
	}
	return answer, err
}

// Marshal returns a payload in JSON. It panics if the type has no such form.
func Marshal(value any) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}
