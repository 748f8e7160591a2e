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
	fences   uint32
	answered atomic.Bool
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

func (b *batch) add(lane Lane, build func(fsm.Commands) fsm.Commands, waiter Waiter) {
	if lane == InOrder {
		b.fences++ // lane 0 comes first among what follows
	}
	start, staged := len(*b.staged), build(*b.staged)
	*b.staged = staged
	b.parts = append(b.parts, part{waiter, uint64(b.fences)<<32 | uint64(lane), int32(start), int32(len(staged)), int32(staged[start:].Count())})
}

// arrange puts the parts into their order in the log.
func (b *batch) arrange() {
	slices.SortFunc(b.parts, func(x, y part) int { return cmp.Or(cmp.Compare(x.rank, y.rank), cmp.Compare(x.start, y.start)) })
}

// encode returns the entry, with room for its header. The batch takes no more after it.
func (b *batch) encode() []byte {
	pieces := append(make([][]byte, 0, 1+len(b.parts)), make([]byte, fsm.EntryHeaderSize))
	for _, p := range b.parts {
		pieces = append(pieces, (*b.staged)[p.start:p.end])
	}
	data := bytes.Join(pieces, nil)
	*b.staged = (*b.staged)[:0]
	stages.Put(b.staged)
	b.staged = nil
	return data
}

// answer tells the waiters, and reports whether this call was the first.
func (b *batch) answer(results []fsm.Result, err error) bool {
	if b.answered.Swap(true) {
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
