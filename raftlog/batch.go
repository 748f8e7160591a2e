package raftlog

import (
	"bytes"
	"cmp"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/keelmq/keelmq/fsm"
)

// Lane lets submissions to one entry overtake those of other lanes, so that a
// queue's messages lie together and a pull needs few reads. A lane keeps its order.
type Lane uint32

// InOrder overtakes nothing, and nothing overtakes it.
const InOrder Lane = 0

// batch is one entry and those who wait for it.
type batch struct {
	staged *fsm.Commands // in the order of submission
	parts  []part
	// fences counts the InOrder parts. It ranks before the lane.
	fences uint32
	// space is what the ledger has counted for it.
	space int64
	// proposedSize is its size, which is kept when the buffer has gone.
	proposedSize  int
	startsSegment bool
	answered      atomic.Bool
}

// part is one submission.
type part struct {
	waiter            Waiter
	rank              uint64
	start, end, count int32
}

var stages = sync.Pool{New: func() any { return new(fsm.Commands) }}

func newBatch() *batch { return &batch{staged: stages.Get().(*fsm.Commands)} }

func (b *batch) size() int { return fsm.EntryHeaderSize + len(*b.staged) }

// empty reports whether the batch has only waiters, who want proof of the leadership.
func (b *batch) empty() bool { return len(*b.staged) == 0 }

// add stages what build appends, unless admit refuses that.
func (b *batch) add(lane Lane, build func(fsm.Commands) fsm.Commands, waiter Waiter, admit func(fsm.Commands, int64) error) error {
	start, staged := len(*b.staged), build(*b.staged)
	count, space := staged[start:].Measure()
	if err := admit(staged[start:], space); err != nil {
		return err
	}
	if lane == InOrder {
		b.fences++ // lane 0 comes first among what follows
	}
	*b.staged, b.space = staged, b.space+space
	b.parts = append(b.parts, part{waiter, uint64(b.fences)<<32 | uint64(lane), int32(start), int32(len(staged)), int32(count)})
	return nil
}

// arrange puts the parts into their order in the log.
func (b *batch) arrange() {
	slices.SortFunc(b.parts, func(x, y part) int { return cmp.Or(cmp.Compare(x.rank, y.rank), cmp.Compare(x.start, y.start)) })
}

// encode returns the entry, with room for its header and with trailer at its end.
func (b *batch) encode(trailer fsm.Commands) []byte {
	pieces := append(make([][]byte, 0, 2+len(b.parts)), make([]byte, fsm.EntryHeaderSize))
	for _, p := range b.parts {
		pieces = append(pieces, (*b.staged)[p.start:p.end])
	}
	defer b.recycle()
	return bytes.Join(append(pieces, trailer), nil)
}

// recycle gives up the buffer. The batch takes no more after it.
func (b *batch) recycle() {
	*b.staged = (*b.staged)[:0]
	stages.Put(b.staged)
	b.staged = nil
}

// answer tells the waiters, and reports whether this call was the first.
func (b *batch) answer(results []fsm.Result, err error) bool {
	already := b.answered.Swap(true)
	if already {
		return false
	}
	for _, p := range b.parts {
		if err != nil {
			p.waiter.Done(nil, err)
			continue
		}
		p.waiter.Done(results[:p.count], nil)
		results = results[p.count:]
	}
	return true
}
