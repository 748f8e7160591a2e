package admission

import (
	"net"
	"sync"
)

// multiplexedMemory is what such a connection takes beyond connectionMemory: its library's buffers and goroutines.
const multiplexedMemory = 56 << 10

// Multiplexed is the Meter of a client's connection that a library reads, and that carries
// many messages at once. Its large messages take turns, and each counts as a Meter's frame does.
type Multiplexed struct {
	*Meter
	turn sync.Mutex
}

// Open starts counting a connection.
func (m *Multiplexed) Open(node *Connections, socket net.Conn, conn Conn) {
	m.Meter = node.Client(socket, conn)
	m.charge(multiplexedMemory)
}

// Read reads from the socket.
func (m *Multiplexed) Read(into []byte) (int, error) {
	n, err := m.socket.Read(into)
	m.have.Add(int64(n))
	m.noteRead(n)
	return n, err
}

// IsLarge reports whether a message must be read between Begin and End.
func (m *Multiplexed) IsLarge(size int) bool { return size > freeChunk }

// Begin waits for the turn and the memory of a large message. Unless it fails, the caller
// must call Arrived and then End.
func (m *Multiplexed) Begin(size int) error {
	m.turn.Lock()
	if _, err := m.Resize(size, size, size); err != nil {
		m.End()
		return err
	}
	m.have.Store(1)
	m.need.Store(int64(size))
	return nil
}

// Arrived says that any further wait is not the sender's fault.
func (m *Multiplexed) Arrived() { m.need.Store(0) }

// End says that the message has been passed on, or dropped.
func (m *Multiplexed) End() {
	m.chunk.Store(0)
	m.frames.release(&m.holder)
	m.turn.Unlock()
}

// Close says that the connection has ended. It waits for the message that has the turn.
func (m *Multiplexed) Close() {
	m.turn.Lock()
	defer m.turn.Unlock()
	m.Meter.Close()
}
