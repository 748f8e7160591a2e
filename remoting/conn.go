package remoting

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"sync"
	"time"
)

const (
	// backlogLimit is how much may wait to be written before WaitWritable blocks.
	backlogLimit = 2 << 20
	// While the node is congested, congestedBacklog takes its place, and a write is
	// of at most congestedPiece.
	congestedBacklog = 16 << 10
	congestedPiece   = 128 << 10
	// writeTimeout ends a connection whose peer has stopped reading.
	writeTimeout = 60 * time.Second
)

// ErrClosed wraps the reason why a connection ended.
var ErrClosed = errors.New("connection closed")

// ErrUnread is such a reason.
var ErrUnread = fmt.Errorf("the other side read too little for %v", writeTimeout)

// Conn carries requests in both directions and matches replies to them in any
// order. Writing never blocks: frames are gathered, and one goroutine sends as
// many as there are with one system call. Whoever produces frames without bound
// calls WaitWritable.
type Conn struct {
	socket net.Conn
	reader Reader
	done   chan struct{}
	writer sync.WaitGroup
	// deadlineRenewed is the writer's own.
	deadlineRenewed time.Time

	mu       sync.Mutex
	queued   sync.Cond // pending, resting or err is set
	drained  sync.Cond // backlog fell, or err is set
	pending  *outbox
	backlog  int // bytes pending or being written
	buffered int // the memory that holds them
	writes   int64
	// writing says that writeLoop runs, and resting that it should end if it has nothing to do.
	writing, resting bool
	calls            map[int32]func(*Command, error)
	opaque           int32
	err              error
}

// NewConn takes over socket. The caller must run Serve.
func NewConn(socket net.Conn) *Conn {
	c := &Conn{socket: socket, reader: Reader{src: socket}, done: make(chan struct{}), calls: map[int32]func(*Command, error){}}
	c.queued.L, c.drained.L = &c.mu, &c.mu
	return c
}

// NewPeerConn is NewConn for a socket to another node of the group, which has proved
// that it is one. Only such a connection carries the tokens of requests.
func NewPeerConn(socket net.Conn) *Conn {
	c := NewConn(socket)
	c.reader.peer = true
	return c
}

// Dial connects to addr and serves the connection in the background. handle
// receives the peer's requests; if it is nil they are ignored.
func Dial(ctx context.Context, addr string, handle func(*Conn, *Command)) (*Conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	return Start(socket, handle), nil
}

// Start is Dial for a socket that is open already.
func Start(socket net.Conn, handle func(*Conn, *Command)) *Conn {
	c := NewConn(socket)
	go func() {
		_ = c.Serve(func(request *Command) { // the cause reaches callers through their calls
			if handle != nil {
				handle(c, request)
			}
		})
	}()
	return c
}

// Serve reads until the connection ends, and returns the cause. It runs handle
// and the callbacks of Go on its own goroutine, in wire order, so blocking in
// them pushes back on the peer. Calls still open at the end fail with ErrClosed.
func (c *Conn) Serve(handle func(request *Command)) error {
	for {
		command, err := c.reader.Read()
		if err != nil {
			c.Abort(err)
			break
		}
		if !command.IsResponse() {
			handle(command)
			continue
		}
		done := c.take(command.Opaque)
		if done != nil {
			done(command, nil)
		}
	}
	c.reader.unread = nil
	if c.reader.meter != nil {
		c.reader.meter.Close()
	}
	c.writer.Wait()
	c.mu.Lock()
	calls, err := c.calls, c.err
	c.calls, c.pending = nil, nil
	c.charge(-c.buffered)
	c.mu.Unlock()
	for _, done := range calls {
		done(nil, err)
	}
	return err
}

// Go sends request and arranges for done to be called once, with the reply or
// with ErrClosed. If Go returns an error, nothing was sent and done is not
// called. The request is encoded before Go returns, and is not changed.
func (c *Conn) Go(request *Command, done func(*Command, error)) (opaque int32, err error) {
	frame := *request
	frame.Flag = 0
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil {
		return 0, c.err
	}
	c.opaque++
	frame.Opaque = c.opaque
	c.calls[frame.Opaque] = done
	c.enqueue(&frame)
	return frame.Opaque, nil
}

// Forget abandons a call made by Go. It reports whether done will now never run.
func (c *Conn) Forget(opaque int32) bool { return c.take(opaque) != nil }

// Call sends request and waits for its reply, whatever the reply's code.
func (c *Conn) Call(ctx context.Context, request *Command) (*Command, error) {
	type outcome struct {
		reply *Command
		err   error
	}
	result := make(chan outcome, 1)
	opaque, err := c.Go(request, func(reply *Command, err error) { result <- outcome{reply, err} })
	if err != nil {
		return nil, err
	}
	select {
	case r := <-result:
		return r.reply, r.err
	case <-ctx.Done():
		c.Forget(opaque)
		return nil, ctx.Err()
	}
}

// Notify sends a one-way request.
func (c *Conn) Notify(request *Command) error {
	frame := *request
	frame.Flag = flagOneWay
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err == nil {
		c.opaque++
		frame.Opaque = c.opaque
		c.enqueue(&frame)
	}
	return c.err
}

// Reply answers request, unless it is one-way or the connection has ended.
func (c *Conn) Reply(request, reply *Command) {
	if request.IsOneWay() {
		return
	}
	frame := *reply
	frame.Flag, frame.Opaque, frame.Binary = flagResponse, request.Opaque, request.Binary
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err == nil {
		c.enqueue(&frame)
	}
}

// WaitWritable blocks while the peer is far behind in reading.
func (c *Conn) WaitWritable() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.err == nil && (c.backlog > backlogLimit || c.backlog > congestedBacklog && c.Congested()) {
		c.drained.Wait()
	}
}

// Flush blocks until all frames are written or the connection has ended.
func (c *Conn) Flush() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.backlog > 0 && c.err == nil {
		c.drained.Wait()
	}
}

// Close ends the connection at once, dropping what is not yet written.
func (c *Conn) Close() { c.Abort(net.ErrClosed) }

// Done is closed when the connection has ended.
func (c *Conn) Done() <-chan struct{} { return c.done }

// LocalAddr returns this end's address.
func (c *Conn) LocalAddr() net.Addr { return c.socket.LocalAddr() }

// RemoteAddr returns the peer's address.
func (c *Conn) RemoteAddr() net.Addr { return c.socket.RemoteAddr() }

func (c *Conn) take(opaque int32) func(*Command, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	done := c.calls[opaque]
	delete(c.calls, opaque)
	return done
}

func (c *Conn) enqueue(frame *Command) {
	memory := 0
	if c.pending != nil {
		memory = c.pending.memory()
	} else {
		c.pending = outboxes.Get().(*outbox)
		c.wakeWriter()
	}
	size := c.pending.size()
	c.pending.add(frame, c.reader.peer)
	c.backlog += c.pending.size() - size
	c.charge(c.pending.memory() - memory)
}

func (c *Conn) wakeWriter() {
	if c.writing {
		c.queued.Signal()
		return
	}
	c.writing = true
	c.writer.Go(c.writeLoop)
}

func (c *Conn) writeLoop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		for c.pending == nil && c.err == nil && !c.resting {
			c.queued.Wait()
		}
		// Replies come in bursts: let the rest of this one join the write.
		c.mu.Unlock()
		runtime.Gosched()
		c.mu.Lock()
		c.resting = false
		if c.err != nil || c.pending == nil {
			c.writing = false
			return
		}
		frames := c.pending
		c.pending = nil
		for stretch := range frames.stretches {
			c.write(stretch)
		}
		c.backlog -= frames.size()
		keep := frames.memory() <= congestedPiece || !c.Congested()
		c.charge(-frames.memory())
		if keep {
			frames.recycle()
		}
		c.drained.Broadcast()
	}
}

// write sends b unless the connection ends. The caller holds c.mu, which is released meanwhile.
func (c *Conn) write(b []byte) {
	for len(b) > 0 && c.err == nil {
		c.mu.Unlock()
		if now := time.Now(); now.Sub(c.deadlineRenewed) > time.Second {
			c.deadlineRenewed = now
			_ = c.socket.SetWriteDeadline(now.Add(writeTimeout)) // a dead socket fails the write too
		}
		n, err := c.socket.Write(b[:min(len(b), c.piece())])
		if errors.Is(err, os.ErrDeadlineExceeded) {
			err = ErrUnread
		}
		b = b[n:]
		if err != nil {
			c.Abort(err)
		}
		c.mu.Lock()
		c.writes++
	}
}

// piece is the most to write at once. Only a finished write tells a slow reader
// from a stalled one.
func (c *Conn) piece() int {
	if c.Congested() {
		return congestedPiece
	}
	return backlogLimit
}

// Abort is Close with a cause, which Serve returns.
func (c *Conn) Abort(cause error) {
	c.mu.Lock()
	first := c.err == nil
	if first {
		c.err = fmt.Errorf("%w: %w", ErrClosed, cause)
		close(c.done)
		c.queued.Broadcast()
		c.drained.Broadcast()
	}
	c.mu.Unlock()
	if first {
		c.socket.Close()
	}
}
