package admission

import (
	"crypto/tls"
	"errors"
	"net"
	"os"
	"sync/atomic"
	"time"
)

// freeChunk is how much each connection may read into without asking, so that a
// small request never waits for memory.
const freeChunk = 8 << 10

// Conn is a connection of some protocol, as its Meter needs it.
type Conn interface {
	// RestWriter lets the writing goroutine go if it has finished no more than that many
	// writes. It returns how many it has, the bytes still to write, and their memory.
	RestWriter(before int64) (writes int64, backlog, buffered int)
	// Abort ends the connection, for a cause.
	Abort(cause error)
	Done() <-chan struct{}
}

// Meter is one connection's part of Connections. The connection reads through it.
type Meter struct {
	node   *Connections
	socket net.Conn
	conn   Conn
	frames *fairQueue
	holder

	// The reader tells the sweep how much it has received, and the size of its chunk.
	// While it waits for the socket it has have bytes of need; otherwise need is zero.
	received, chunk, have, need atomic.Int64
	// nudged says that the read deadline was set to make the reader give up its chunk.
	nudged atomic.Bool
	seen   sighting
	// charged is what it takes by being open. spoke is the reader's, and set by its first bytes.
	charged atomic.Int64
	spoke   bool
}

func (m *Meter) charge(bytes int64) {
	m.charged.Add(bytes)
	m.node.opened.Add(bytes)
}

// usesTLS can tell once the socket has been read.
func usesTLS(socket net.Conn) bool {
	s, ok := socket.(interface{ TLS() *tls.ConnectionState })
	return ok && s.TLS() != nil
}

func (m *Meter) isPeer() bool { return m.frames == &m.node.peers }

// Resize returns the size of the next chunk for a frame of need bytes: wanted if memory
// is plentiful, and otherwise least. A large frame then waits for a share that lets it
// finish, or the memory would fill with halves. Only least is allocated.
func (m *Meter) Resize(least, wanted, need int) (int, error) {
	size := wanted
	plentiful := m.share == 0 && wanted <= freeChunk || m.frames.takeSpare(&m.holder, max(wanted-freeChunk, 0))
	if !plentiful {
		size = least
		if err := m.awaitShare(least, need); err != nil {
			return 0, err
		}
	}
	m.chunk.Store(int64(size))
	return size, nil
}

func (m *Meter) awaitShare(chunk, need int) error {
	share := 0
	if chunk > freeChunk { // only then can the sweep see that it is in the way
		share = need - freeChunk
	}
	if share > 0 && m.share >= share {
		return nil
	}
	granted := m.frames.take(&m.holder, share, m.conn.Done(), nil)
	if !granted {
		return net.ErrClosed
	}
	return nil
}

// Chunk returns the size of the chunk that is being read into, which any part of it keeps alive.
func (m *Meter) Chunk() int { return int(m.chunk.Load()) }

// Read reads from the socket, when have bytes of need are there. shrink asks for the
// rest of the chunk to be given up.
func (m *Meter) Read(into []byte, have, need int) (n int, shrink bool, err error) {
	m.have.Store(int64(have))
	m.need.Store(int64(need))
	n, err = m.socket.Read(into)
	m.need.Store(0)
	m.noteRead(n)
	if err != nil && m.nudged.Load() && errors.Is(err, os.ErrDeadlineExceeded) {
		_ = m.socket.SetReadDeadline(time.Time{}) // a dead socket fails the next read too
		m.nudged.Store(false)
		return n, need <= freeChunk, nil
	}
	return n, false, err
}

func (m *Meter) noteRead(bytes int) {
	m.received.Add(int64(bytes))
	if !m.spoke && bytes > 0 {
		m.spoke = true
		if usesTLS(m.socket) {
			m.charge(tlsMemory)
		}
	}
}

func (m *Meter) nudge() {
	already := m.nudged.Swap(true)
	if !already {
		_ = m.socket.SetReadDeadline(time.Unix(1, 0)) // a dead socket fails the read anyway
	}
}

// Buffered notes a change in the memory of the frames that are not yet written.
func (m *Meter) Buffered(change int) { m.node.unsent.Add(int64(change)) }

// Congested reports whether those of all connections exceed their budget.
func (m *Meter) Congested() bool { return m.node.unsent.Exceeded() }

// Close says that the connection reads no more.
func (m *Meter) Close() {
	m.frames.release(&m.holder)
	m.node.opened.Add(-m.charged.Swap(0))
	m.node.mu.Lock()
	defer m.node.mu.Unlock()
	delete(m.node.meters, m)
}
