package trunk

import (
	"net"
	"sync"
	"time"
)

// inbox is the receiving half of a stream. Its lock may be taken with the trunk's held.
type inbox struct {
	mu       sync.Mutex
	readable sync.Cond
	deadline time.Time
	// first to last is what has arrived and is not yet read.
	first, last *page
	// unreported is the bytes that were read, and that the sender has not been told of.
	unreported int
	// err is what follows the last page.
	err error
}

// page is a piece of an inbox, whose unread part is data[start:end].
type page struct {
	data       *[baseWindow]byte
	start, end int
	next       *page
}

var pages = sync.Pool{New: func() any { return &page{data: new([baseWindow]byte)} }}

func (in *inbox) add(b []byte) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for len(b) > 0 && in.err == nil {
		if in.first == nil {
			in.first = pages.Get().(*page)
			in.last = in.first
		} else if in.last.end == baseWindow {
			in.last.next = pages.Get().(*page)
			in.last = in.last.next
		}
		n := copy(in.last.data[in.last.end:], b)
		in.last.end, b = in.last.end+n, b[n:]
	}
	in.readable.Signal()
}

// read also returns how many bytes to report to the sender, which is done for every half of a window.
func (in *inbox) read(b []byte) (n, report int, _ error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for in.first == nil {
		if in.err != nil {
			return 0, 0, in.err
		}
		if err := await(&in.readable, in.deadline); err != nil {
			return 0, 0, err
		}
	}
	for p := in.first; p != nil && n < len(b); p = in.first {
		copied := copy(b[n:], p.data[p.start:p.end])
		n, p.start = n+copied, p.start+copied
		if p.start == p.end {
			in.releaseFirst()
		}
	}
	in.unreported += n
	if in.unreported >= baseWindow/2 {
		report, in.unreported = in.unreported, 0
	}
	return n, report, nil
}

func (in *inbox) releaseFirst() {
	p := in.first
	in.first = p.next
	if in.first == nil {
		in.last = nil
	}
	*p = page{data: p.data}
	pages.Put(p)
}

// end has reads fail once they have taken what is there.
func (in *inbox) end(cause error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.err == nil {
		in.err = cause
	}
	in.readable.Broadcast()
}

// drop has them fail at once.
func (in *inbox) drop() {
	in.mu.Lock()
	defer in.mu.Unlock()
	for in.first != nil {
		in.releaseFirst()
	}
	in.err = net.ErrClosed
	in.readable.Broadcast()
}

func (in *inbox) setDeadline(deadline time.Time) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.deadline = deadline
	in.readable.Broadcast()
}
