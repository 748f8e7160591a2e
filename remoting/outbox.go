package remoting

import "sync"

// minLent is the size from which copying a body costs more than a write of its own.
const minLent = 128 << 10

// outbox is frames that wait to be written.
type outbox struct {
	// copied is the frames, but for the bodies that are lent.
	copied []byte
	loans  []loan
	// lent is the length of those bodies, and pinned their capacity.
	lent, pinned int
}

// loan is a body that is written from where it lies, after that much of outbox.copied.
type loan struct {
	after   int
	body    []byte
	release func()
}

var outboxes = sync.Pool{New: func() any { return new(outbox) }}

func (o *outbox) size() int   { return len(o.copied) + o.lent }
func (o *outbox) memory() int { return cap(o.copied) + o.pinned }

func (o *outbox) add(c *Command, toPeer bool) {
	o.copied = appendFrameHead(o.copied, c, toPeer)
	if c.ReleaseBody != nil && len(c.Body) >= minLent {
		o.loans = append(o.loans, loan{len(o.copied), c.Body, c.ReleaseBody})
		o.lent, o.pinned = o.lent+len(c.Body), o.pinned+cap(c.Body)
		return
	}
	o.copied = append(o.copied, c.Body...)
	if c.ReleaseBody != nil {
		c.ReleaseBody()
	}
}

// stretches yields the bytes to write, in order.
func (o *outbox) stretches(yield func([]byte) bool) {
	done := 0
	for _, l := range o.loans {
		if !yield(o.copied[done:l.after]) || !yield(l.body) {
			return
		}
		done = l.after
	}
	yield(o.copied[done:])
}

// recycle makes all of its memory ready for another use.
func (o *outbox) recycle() {
	for _, l := range o.loans {
		l.release()
	}
	clear(o.loans)
	*o = outbox{copied: o.copied[:0], loans: o.loans[:0]}
	outboxes.Put(o)
}
