// Package trunk carries many streams over one connection between two nodes. Opening
// a stream costs no round trip, and an idle one has no goroutine and no buffer.
//
// The libraries for this give every stream a fixed window, which is either too small
// for a long link or, times the number of clients, too large for the node. Here the
// windows share one budget. The sender keeps its account, so an idle stream holds none of it.
//
// Invariants:
//   - Each stream delivers its bytes in order, and all that arrived before its end.
//   - The connection is always read, so a stream that is not read stops only its own writer.
//   - What waits to be read is at most baseWindow for each stream, and Options.Budget for all beyond that.
package trunk

import (
	"errors"
	"fmt"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxPending is how much may wait for the connection before the streams' writers do.
	maxPending = 512 << 10
	// After staleBeats of silence no stream is opened, and after deadBeats the trunk ends.
	// Silence is counted in beats, so that a pause of this process is not the other side's.
	staleBeats = 3
	deadBeats  = 10
)

var (
	// ErrUnavailable means that no stream was opened, because the other side is silent, leaving or gone.
	ErrUnavailable = errors.New("the other node takes no streams now")
	errSilent      = errors.New("the other node fell silent")
)

// Options describes one end of a trunk.
type Options struct {
	// Budget is how many bytes this end takes in, unread, beyond the streams' base windows.
	Budget int
	// Beat is how often this end shows that it is alive, and expects the same.
	Beat time.Duration
	// Accept is given each stream that the other end opens, in order, with the header that
	// it gave Open. It must not block, and must close the stream in the end. Only one end
	// of a trunk has it, and only the other one opens streams.
	Accept func(stream net.Conn, header []byte)
}

// Trunk is one end of the connection.
type Trunk struct {
	conn net.Conn
	opts Options
	// silence counts the beats since anything arrived.
	silence atomic.Int32
	done    chan struct{}
	// refusalHeard is closed when the other end has confirmed RefuseNew.
	refusalHeard chan struct{}
	hearRefusal  func()

	// mu also guards the sending half of each stream.
	mu      sync.Mutex
	queued  sync.Cond // pending or err is set
	pending []byte
	// crowded is the streams that wait for pending to shrink.
	crowded []*stream
	// streams has each until both ends have closed it.
	streams map[uint32]*stream
	lastID  uint32
	// spare is what the streams have left of the other end's budget.
	spare   int
	refused bool // the other end takes no new streams
	err     error
}

// New takes over conn. The caller must call Run.
func New(conn net.Conn, opts Options) *Trunk {
	t := &Trunk{conn: conn, opts: opts, done: make(chan struct{}), refusalHeard: make(chan struct{}), streams: map[uint32]*stream{}}
	t.queued.L, t.hearRefusal = &t.mu, sync.OnceFunc(func() { close(t.refusalHeard) })
	t.pending = frame{kind: kindBudget, value: uint32(opts.Budget)}.appendTo(nil)
	return t
}

// Run serves the trunk until its connection ends, and returns the cause. All streams end with it.
func (t *Trunk) Run() error {
	var helpers sync.WaitGroup
	helpers.Go(t.writeLoop)
	helpers.Go(t.beatLoop)
	err := t.end(t.readLoop())
	t.mu.Lock()
	for _, s := range t.streams {
		s.in.end(err)
	}
	t.mu.Unlock()
	helpers.Wait()
	return err
}

// Open returns a new stream, which can be written to at once. header may have up to 16 KiB.
func (t *Trunk) Open(header []byte) (net.Conn, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.err != nil || t.refused || t.silence.Load() > staleBeats {
		return nil, ErrUnavailable
	}
	for t.lastID++; t.streams[t.lastID] != nil; { // the numbers wrap around
		t.lastID++
	}
	t.send(frame{kindOpen, t.lastID, uint32(len(header))}, header)
	return t.newStream(t.lastID), nil
}

// RefuseNew tells the other end to open no more streams. It returns when Accept has been
// given the last one, or when that end has been silent for too long to wait for.
func (t *Trunk) RefuseNew() {
	t.sendControl(frame{kind: kindRefuse})
	select {
	case <-t.refusalHeard:
	case <-t.done:
	case <-time.After(staleBeats * t.opts.Beat):
	}
}

// end closes the connection, and returns the first cause.
func (t *Trunk) end(cause error) error {
	t.conn.Close()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.err == nil {
		// Not wrapped: to a stream's user it is neither its end of file nor its deadline.
		t.err = fmt.Errorf("the connection between the nodes ended: %s", cause.Error())
		close(t.done)
		t.queued.Signal()
		for _, s := range t.streams {
			s.writable.Broadcast()
		}
	}
	return t.err
}

// send queues a frame. The caller holds t.mu.
func (t *Trunk) send(f frame, payload []byte) {
	if t.err == nil {
		t.pending = append(f.appendTo(t.pending), payload...)
		t.queued.Signal()
	}
}

func (t *Trunk) sendControl(f frame) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.send(f, nil)
}

// writeLoop sends the frames of all streams with one system call.
func (t *Trunk) writeLoop() {
	var buffer []byte
	for {
		t.mu.Lock()
		for len(t.pending) == 0 && t.err == nil {
			t.queued.Wait()
		}
		if len(t.streams) > 1 { // streams write in bursts: let the rest of this one join
			t.mu.Unlock()
			runtime.Gosched()
			t.mu.Lock()
		}
		buffer, t.pending = t.pending, buffer[:0]
		for _, s := range t.crowded {
			s.writable.Broadcast()
		}
		t.crowded = nil
		err := t.err
		t.mu.Unlock()
		if err == nil {
			_, err = t.conn.Write(buffer)
		}
		if err != nil {
			_ = t.end(err) // Run returns it
			return
		}
	}
}

func (t *Trunk) beatLoop() {
	tick := time.NewTicker(t.opts.Beat)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
		case <-t.done:
			return
		}
		if t.silence.Add(1) > deadBeats {
			_ = t.end(errSilent) // Run returns it
		}
		t.sendControl(frame{kind: kindBeat})
	}
}
