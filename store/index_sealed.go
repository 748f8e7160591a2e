package store

import (
	"math"
	"slices"
	"sort"
)

// The content of an index file is a header and four arrays.
const (
	indexHeaderSize = preambleSize + 4*4
	boundSize       = 4
	runSize         = 20 // queue ID, first slot, slot count, first offset; by queue ID
	slotSize        = 12 // offset in the segment, size, tag hash
	keySize         = 8  // key hash, offset in the segment; sorted
)

type indexCounts struct{ bounds, runs, slots, keys int }

func (c indexCounts) runsAt() int  { return indexHeaderSize + c.bounds*boundSize }
func (c indexCounts) slotsAt() int { return c.runsAt() + c.runs*runSize }
func (c indexCounts) keysAt() int  { return c.slotsAt() + c.slots*slotSize }

// sealedIndex reads one index file. After a fault it reads zeros and keeps the
// fault in err, so that a search needs one check at its end.
type sealedIndex struct {
	store  *Store
	seg    Segment
	counts indexCounts
	err    error
}

type sealedRun struct {
	start, count int
	first        int64
}

func (s *Store) index(seg Segment) *sealedIndex {
	x := &sealedIndex{store: s, seg: seg}
	x.counts = decodeCounts(x.read(0, indexHeaderSize))
	return x
}

func decodeCounts(header []byte) indexCounts {
	count := func(i int) int { return int(be.Uint32(header[preambleSize+4*i:])) }
	return indexCounts{bounds: count(0), runs: count(1), slots: count(2), keys: count(3)}
}

// read returns part of the content. After a fault it returns a page of zeros at most.
func (x *sealedIndex) read(offset, size int) []byte {
	if size > pageContent {
		x.read(offset+size-1, 1) // a count gets memory only if the file is that long
	}
	if x.err == nil {
		b, err := x.store.readPaged(x.seg.First, offset, size)
		if x.err = x.store.unlessDropped(x.seg, err); err == nil {
			return b
		}
	}
	return make([]byte, min(size, pageContent))
}

// bounds returns the bounds of at most limit entries, from the nth on.
func (x *sealedIndex) bounds(n, limit int) ([]uint32, error) {
	if x.err != nil {
		return nil, x.err
	}
	if n+1 >= x.counts.bounds {
		return nil, damaged(x.store.path(KindIndex, x.seg.First), "it lacks entry %d", x.seg.First+uint64(n))
	}
	b := x.read(indexHeaderSize+n*boundSize, min(limit+1, x.counts.bounds-n)*boundSize)
	bounds := make([]uint32, len(b)/boundSize)
	for i := range bounds {
		bounds[i] = be.Uint32(b[i*boundSize:])
	}
	return bounds, x.err
}

// run returns a queue's run, which is zero if the queue did not exist yet.
func (x *sealedIndex) run(queue uint32) sealedRun {
	row := func(i int) []byte { return x.read(x.counts.runsAt()+i*runSize, runSize) }
	i := sort.Search(x.counts.runs, func(i int) bool { return be.Uint32(row(i)) >= queue })
	if i == x.counts.runs || be.Uint32(row(i)) != queue {
		return sealedRun{}
	}
	return decodeRun(row(i))
}

func decodeRun(b []byte) sealedRun {
	return sealedRun{start: int(be.Uint32(b[4:])), count: int(be.Uint32(b[8:])), first: int64(be.Uint64(b[12:]))}
}

func (r sealedRun) end() int64 { return r.first + int64(r.count) }

func (x *sealedIndex) slots(start, count int) []Slot {
	b := x.read(x.counts.slotsAt()+start*slotSize, count*slotSize)
	slots := make([]Slot, len(b)/slotSize)
	for i := range slots {
		row := b[i*slotSize:]
		slots[i] = Slot{Position: x.seg.Position + int64(be.Uint32(row)), Size: be.Uint32(row[4:]), Tag: be.Uint32(row[8:])}
	}
	return slots
}

// Sealed returns the retained segments that have an index file, oldest first.
func (s *Store) Sealed() []Segment {
	s.mu.RLock()
	defer s.mu.RUnlock()
	sealed := make([]Segment, 0, len(s.segments))
	for _, seg := range s.segments {
		if seg.bounds == nil {
			sealed = append(sealed, seg.Segment)
		}
	}
	return sealed
}

// Slots returns between 1 and limit of a queue's slots from offset on, or
// ErrNotFound if no sealed segment has that offset.
func (s *Store) Slots(queue uint32, offset int64, limit int) ([]Slot, error) {
	missing := ErrNotFound
	for candidates := s.Sealed(); len(candidates) > 0; {
		middle := len(candidates) / 2
		x := s.index(candidates[middle])
		switch run := x.run(queue); {
		case x.err != nil:
			// An unreadable index must not hide the segments around it.
			missing, candidates = x.err, slices.Delete(candidates, middle, middle+1)
		case offset < run.first:
			candidates = candidates[:middle]
		case offset >= run.end():
			candidates = candidates[middle+1:]
		default:
			skip := int(offset - run.first)
			slots := x.slots(run.start+skip, min(limit, run.count-skip))
			return slots, x.err
		}
	}
	return nil, missing
}

// OffsetAt returns the queue offset of a queue's message at a position in a
// sealed segment, or ErrNotFound if the queue has none there.
func (s *Store) OffsetAt(queue uint32, position int64) (int64, error) {
	seg, ok := s.segmentAt(position, 0)
	if !ok {
		return 0, ErrNotFound
	}
	x := s.index(seg)
	run := x.run(queue)
	i := sort.Search(run.count, func(i int) bool { return x.slots(run.start+i, 1)[0].Position >= position })
	if (i == run.count || x.slots(run.start+i, 1)[0].Position != position) && x.err == nil {
		return 0, ErrNotFound
	}
	return run.first + int64(i), x.err
}

// QueueEnds returns, by queue ID, each queue's next offset at the end of a
// segment, or ErrNotFound if that is not sealed.
func (s *Store) QueueEnds(seg Segment) (map[uint32]int64, error) {
	if !slices.Contains(s.Sealed(), seg) {
		return nil, ErrNotFound
	}
	x := s.index(seg)
	rows := x.read(x.counts.runsAt(), x.counts.runs*runSize)
	if x.err != nil {
		return nil, x.err
	}
	ends := make(map[uint32]int64, x.counts.runs)
	for row := range slices.Chunk(rows, runSize) {
		ends[be.Uint32(row)] = int64(be.Uint64(row[12:])) + int64(be.Uint32(row[8:]))
	}
	return ends, nil
}

// Find is OpenIndex.Find for a sealed segment.
func (s *Store) Find(seg Segment, hash uint32, before int64, limit int) (positions []int64, err error) {
	x := s.index(seg)
	key := func(i int) uint64 { return be.Uint64(x.read(x.counts.keysAt()+i*keySize, keySize)) }
	// Hashes are spread evenly, so this reads a page or two where bisecting reads ten.
	guess := int(uint64(hash) * uint64(x.counts.keys) >> 32)
	end := uint64(hash)<<32 | uint64(min(max(before-seg.Position, 0), math.MaxUint32))
	i := searchFrom(guess, x.counts.keys, func(i int) bool { return key(i) >= end }) - 1
	for ; i >= 0 && len(positions) < limit && x.err == nil && uint32(key(i)>>32) == hash; i-- {
		positions = append(positions, seg.Position+int64(uint32(key(i))))
	}
	return positions, x.err
}

// searchFrom is sort.Search for an answer that is probably near a guess of 0 to n.
func searchFrom(guess, n int, reached func(int) bool) int {
	low, high := guess, guess
	for step := 1; low > 0 && reached(low-1); step *= 2 {
		low = max(guess-step, 0)
	}
	for step := 1; high < n && !reached(high); step *= 2 {
		high = min(guess+step, n)
	}
	return low + sort.Search(high-low, func(i int) bool { return reached(low + i) })
}

// Run returns all of a queue's slots in a sealed segment.
func (s *Store) Run(seg Segment, queue uint32) (Run, error) {
	x := s.index(seg)
	run := x.run(queue)
	slots := x.slots(run.start, run.count)
	return Run{First: run.first, Slots: slots}, x.err
}
