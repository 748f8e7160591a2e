package trunk

import (
	"io"
	"net"
	"os"
	"sync"
	"time"
)

const (
	// baseWindow is how much a stream may always have sent and not had read.
	baseWindow = 16 << 10
	// A stream may borrow this fraction of what is left of the budget, so streams that
	// have stalled never take all of it.
	borrowDivisor = 4
)

// stream is a net.Conn. Its own fields are its sending half, under the trunk's lock.
type stream struct {
	trunk *Trunk
	id    uint32
	in    inbox

	writable      sync.Cond
	writeDeadline time.Time
	// unread is the bytes that were sent, and that the other end has not reported as read.
	unread                  int
	closedHere, closedThere bool
}

// newStream registers a stream. The caller holds t.mu.
func (t *Trunk) newStream(id uint32) *stream {
	s := &stream{trunk: t, id: id}
	s.writable.L, s.in.readable.L = &t.mu, &s.in.mu
	t.streams[id] = s
	return s
}

func (s *stream) Read(b []byte) (int, error) {
	n, report, err := s.in.read(b)
	if report > 0 {
		t := s.trunk
		t.mu.Lock()
		defer t.mu.Unlock()
		if !s.closedHere && !s.closedThere {
			t.send(frame{kindRead, s.id, uint32(report)}, nil)
		}
	}
	return n, err
}

// Write drops its bytes once the other end has closed, so that the user goes on
// to read what came before that.
func (s *stream) Write(b []byte) (written int, _ error) {
	t := s.trunk
	t.mu.Lock()
	defer t.mu.Unlock()
	for written < len(b) {
		switch {
		case s.closedHere:
			return written, net.ErrClosed
		case s.closedThere:
			return len(b), nil
		case t.err != nil:
			return written, t.err
		}
		n := min(len(b)-written, maxPayload, baseWindow+t.spare/borrowDivisor-s.unread)
		if n > 0 && len(t.pending) < maxPending {
			t.send(frame{kindData, s.id, uint32(n)}, b[written:written+n])
			s.setUnread(s.unread + n)
			written += n
			continue
		}
		if n > 0 {
			t.crowded = append(t.crowded, s)
		}
		if err := await(&s.writable, s.writeDeadline); err != nil {
			return written, err
		}
	}
	return written, nil
}

// setUnread keeps the trunk's account of what is borrowed. The caller holds the trunk's lock.
func (s *stream) setUnread(unread int) {
	s.trunk.spare += max(s.unread-baseWindow, 0) - max(unread-baseWindow, 0)
	s.unread = unread
}

// Close does not block. What was written is still delivered.
func (s *stream) Close() error {
	s.in.drop()
	t := s.trunk
	t.mu.Lock()
	defer t.mu.Unlock()
	if !s.closedHere {
		s.closedHere = true
		t.send(frame{kind: kindClose, stream: s.id}, nil)
		s.afterClose()
	}
	return nil
}

// noteClosedThere is called with the trunk's lock held.
func (s *stream) noteClosedThere() {
	s.closedThere = true
	s.setUnread(0)
	s.in.end(io.EOF)
	s.afterClose()
}

func (s *stream) afterClose() {
	s.writable.Broadcast()
	if s.closedHere && s.closedThere {
		delete(s.trunk.streams, s.id)
	}
}

func (s *stream) LocalAddr() net.Addr  { return s.trunk.conn.LocalAddr() }
func (s *stream) RemoteAddr() net.Addr { return s.trunk.conn.RemoteAddr() }

func (s *stream) SetDeadline(deadline time.Time) error {
	s.in.setDeadline(deadline)
	return s.SetWriteDeadline(deadline)
}

func (s *stream) SetReadDeadline(deadline time.Time) error {
	s.in.setDeadline(deadline)
	return nil
}

func (s *stream) SetWriteDeadline(deadline time.Time) error {
	s.trunk.mu.Lock()
	defer s.trunk.mu.Unlock()
	s.writeDeadline = deadline
	s.writable.Broadcast()
	return nil
}

// await is cond.Wait, which also returns at the deadline, if there is one. It fails if that has passed.
func await(cond *sync.Cond, deadline time.Time) error {
	if !deadline.IsZero() {
		left := time.Until(deadline)
		if left <= 0 {
			return os.ErrDeadlineExceeded
		}
		defer time.AfterFunc(left, func() {
			cond.L.Lock()
			defer cond.L.Unlock()
			cond.Broadcast()
		}).Stop()
	}
	cond.Wait()
	return nil
}
