package grpcfront

import (
	"sync"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/mem"

	"github.com/keelmq/keelmq/internal/admission"
)

const (
	// backlogLimit is how much of a connection's replies may be unwritten before it gets no
	// more. While the node is congested, congestedBacklog takes its place.
	backlogLimit     = 2 << 20
	congestedBacklog = 16 << 10
	// leastBuffer is above the size from which the library tells of a buffer's release. It also stands
	// for the memory of a stream that waits to be written.
	leastBuffer = 2 << 10
	// leastWrite is more than the control frames with which a client that reads no reply could seem to.
	leastWrite = 4 << 10
)

// smallBuffers has those of leastBuffer. The library's own pool would round 33 KiB up to a MiB, and clear all of it.
var smallBuffers = sync.Pool{New: func() any { return new(make([]byte, leastBuffer)) }}

// outbox counts one connection's replies until the library has written them.
type outbox struct {
	meter      *admission.Multiplexed
	expansions *semaphore.Weighted
	done       chan struct{}

	mu      sync.Mutex
	drained sync.Cond // backlog fell, or closed is set
	backlog int
	// expanded is what it holds of expansions.
	expanded int64
	writes   int64
	closed   bool
}

func (o *outbox) charge(bytes int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.closed {
		o.backlog += bytes
		o.meter.Buffered(bytes)
	}
}

func (o *outbox) release(bytes int) {
	o.charge(-bytes)
	o.drained.Broadcast()
}

// discard gives everything back, since the library drops a closed connection's buffers without a word.
func (o *outbox) discard() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.backlog > 0 {
		o.meter.Buffered(-o.backlog)
	}
	o.expansions.Release(o.expanded)
	o.backlog, o.expanded, o.closed = 0, 0, true
	close(o.done)
	o.drained.Broadcast()
}

// wrote notes a write to the socket.
func (o *outbox) wrote(bytes int) {
	if bytes >= leastWrite {
		o.progress()
	}
}

func (o *outbox) progress() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.writes++
}

// Get implements mem.BufferPool. The buffer counts until it is Put.
func (o *outbox) Get(length int) *[]byte {
	var buffer *[]byte
	if length > leastBuffer {
		buffer = new(make([]byte, length))
	} else {
		buffer = smallBuffers.Get().(*[]byte)
		*buffer = (*buffer)[:length]
	}
	o.charge(cap(*buffer))
	return buffer
}

// Put implements mem.BufferPool.
func (o *outbox) Put(buffer *[]byte) {
	o.progress()
	o.release(cap(*buffer))
	if cap(*buffer) == leastBuffer {
		smallBuffers.Put(buffer)
	}
}

// expansion is the pool of one buffer whose size has been acquired of the expansions.
type expansion struct {
	*outbox
	size int64
}

// adopt takes over that much of the expansions, until the returned pool gets its buffer back.
func (o *outbox) adopt(size int64) mem.BufferPool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		o.expansions.Release(size)
	} else {
		o.expanded += size
	}
	return expansion{o, size}
}

func (e expansion) Put(buffer *[]byte) {
	e.outbox.Put(buffer)
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.closed {
		e.expanded -= e.size
		e.expansions.Release(e.size)
	}
}

// WaitWritable blocks while the client is far behind in reading.
func (o *outbox) WaitWritable() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.backlog > backlogLimit || o.backlog > congestedBacklog && o.Congested() {
		o.drained.Wait()
	}
}

// Flush blocks until all replies are written or the connection has ended.
func (o *outbox) Flush() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.backlog > 0 {
		o.drained.Wait()
	}
}

// Congested reports whether too many of the node's replies are still unwritten.
func (o *outbox) Congested() bool { return o.meter.Congested() }

// Done is closed when the connection has ended.
func (o *outbox) Done() <-chan struct{} { return o.done }

// RestWriter implements admission.Conn. The writing goroutine is the library's, and stays.
func (o *outbox) RestWriter(int64) (writes int64, backlog, buffered int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.writes, o.backlog, o.backlog
}
