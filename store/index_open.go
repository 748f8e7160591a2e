package store

import (
	"maps"
	"slices"
	"sort"
	"unsafe"
)

// Slot locates one message of a queue.
type Slot struct {
	Position int64
	Size     uint32
	// Tag is a hash of the message's tag, so that most misses need no read.
	Tag uint32
}

// Run is the part of a queue that lies in one segment.
type Run struct {
	// First is the queue offset of Slots[0].
	First int64
	Slots []Slot
}

// OpenIndex is the index of a segment that is not sealed yet. It only grows, so
// a slice taken from it stays valid. It has no lock of its own.
type OpenIndex struct {
	Segment Segment
	// Runs is by queue ID. When sealed it must have a run, if only an empty one,
	// for every queue that exists: lookups rely on that to search the segments.
	Runs  map[uint32]*Run
	keys  []uint64 // hash<<32 | offset in the segment
	slots int      // of all runs
}

func (c indexCounts) size() int { return c.keysAt() + c.keys*keySize }

// NewOpenIndex returns the empty index of a segment.
func NewOpenIndex(seg Segment) *OpenIndex {
	return &OpenIndex{Segment: seg, Runs: map[uint32]*Run{}}
}

// AddSlot adds a message to the end of one of the index's runs.
func (x *OpenIndex) AddSlot(run *Run, slot Slot) {
	run.Slots = append(run.Slots, slot)
	x.slots++
}

// Memory returns the bytes that the slots and the keys take.
func (x *OpenIndex) Memory() int64 {
	return int64(x.slots)*int64(unsafe.Sizeof(Slot{})) + int64(len(x.keys))*keySize
}

// FileSize returns the size that the index would have on disk, for a log with this
// many queues and a segment with this many entries.
func (x *OpenIndex) FileSize(queues, entries int) int64 {
	counts := indexCounts{bounds: entries + 1, runs: queues, slots: x.slots, keys: len(x.keys)}
	return int64(counts.size()/pageContent+1) * pageSize
}

// AddKey records that the message at a position has a key with this hash.
func (x *OpenIndex) AddKey(hash uint32, position int64) {
	x.keys = append(x.keys, uint64(hash)<<32|uint64(position-x.Segment.Position))
}

// Find returns the positions below before of the records with a key's hash: the last limit of them, newest first.
func (x *OpenIndex) Find(hash uint32, before int64, limit int) (positions []int64) {
	end := sort.Search(len(x.keys), func(i int) bool { return x.Segment.Position+int64(uint32(x.keys[i])) >= before })
	for i := end - 1; i >= 0 && len(positions) < limit; i-- {
		if key := x.keys[i]; uint32(key>>32) == hash {
			positions = append(positions, x.Segment.Position+int64(uint32(key)))
		}
	}
	return positions
}

func (x *OpenIndex) encode(seg segment) []byte {
	slots := 0
	for _, run := range x.Runs {
		slots += len(run.Slots)
	}
	counts := indexCounts{bounds: len(seg.bounds), runs: len(x.Runs), slots: slots, keys: len(x.keys)}
	b := appendPreamble(make([]byte, 0, counts.size()), KindIndex)
	for _, n := range []int{counts.bounds, counts.runs, counts.slots, counts.keys} {
		b = be.AppendUint32(b, uint32(n))
	}
	for _, bound := range seg.bounds {
		b = be.AppendUint32(b, bound)
	}
	ids, start := slices.Sorted(maps.Keys(x.Runs)), 0
	for _, id := range ids {
		run := x.Runs[id]
		b = be.AppendUint32(be.AppendUint32(be.AppendUint32(b, id), uint32(start)), uint32(len(run.Slots)))
		b = be.AppendUint64(b, uint64(run.First))
		start += len(run.Slots)
	}
	for _, id := range ids {
		for _, slot := range x.Runs[id].Slots {
			b = be.AppendUint32(be.AppendUint32(be.AppendUint32(b, uint32(slot.Position-seg.Position)), slot.Size), slot.Tag)
		}
	}
	keys := slices.Clone(x.keys)
	slices.Sort(keys)
	for _, key := range keys {
		b = be.AppendUint64(b, key)
	}
	return paginate(b, seg.First)
}
