package store

import "slices"

// SlotFinder finds the positions of many messages in sealed segments. It remembers where it
// last looked, so asking queue by queue, in the order of their IDs, reads each page of an
// index about once. It is for one goroutine and one short job.
type SlotFinder struct {
	store    *Store
	segments []Segment
	cursors  []*indexCursor // by segment, and nil until needed
	last     int            // the segment of the last answer
}

// indexCursor is what a SlotFinder remembers of one index.
type indexCursor struct {
	index *sealedIndex
	// run is that of queue, which is at row or would be.
	queue             uint32
	run               sealedRun
	row               int
	runPage, slotPage heldPage
}

// heldPage is a page of an index's content, which starts at offset.
type heldPage struct {
	offset  int
	content []byte
}

// SlotFinder returns a SlotFinder.
func (s *Store) SlotFinder() *SlotFinder {
	segments := s.Sealed()
	return &SlotFinder{store: s, segments: segments, cursors: make([]*indexCursor, len(segments))}
}

// Position returns the position of the message at a queue's offset, or ErrNotFound if no
// sealed segment has it.
func (f *SlotFinder) Position(queue uint32, offset int64) (int64, error) {
	for low, high, at := 0, len(f.segments), f.last; low < high; at = (low + high) / 2 {
		c := f.cursor(at, queue)
		switch {
		case c.index.err != nil:
			low = high
		case offset < c.run.first:
			high = at
		case offset >= c.run.end():
			low = at + 1
		default:
			f.last = at
			slot := c.read(&c.slotPage, c.index.counts.slotsAt()+(c.run.start+int(offset-c.run.first))*slotSize, slotSize)
			return c.index.seg.Position + int64(be.Uint32(slot)), c.index.err
		}
	}
	// An index is unreadable, or the segments have changed since.
	if sealed := f.store.Sealed(); !slices.Equal(sealed, f.segments) {
		*f = *f.store.SlotFinder()
	}
	slots, err := f.store.Slots(queue, offset, 1)
	if err != nil {
		return 0, err
	}
	return slots[0].Position, nil
}

// cursor returns a segment's cursor, moved to a queue's run.
func (f *SlotFinder) cursor(segment int, queue uint32) *indexCursor {
	c := f.cursors[segment]
	if c != nil && c.queue == queue {
		return c
	}
	if c == nil {
		c = &indexCursor{index: f.store.index(f.segments[segment])}
		f.cursors[segment] = c
	}
	counts := c.index.counts
	row := func(i int) []byte { return c.read(&c.runPage, counts.runsAt()+i*runSize, runSize) }
	c.queue, c.run = queue, sealedRun{}
	c.row = searchFrom(c.row, counts.runs, func(i int) bool { return be.Uint32(row(i)) >= queue })
	if c.row < counts.runs && be.Uint32(row(c.row)) == queue {
		c.run = decodeRun(row(c.row))
	}
	return c
}

// read is sealedIndex.read through a held page, which spares the shared cache's lock.
func (c *indexCursor) read(held *heldPage, offset, size int) []byte {
	start := offset - offset%pageContent
	if offset+size > start+pageContent {
		return c.index.read(offset, size)
	}
	if held.content == nil || held.offset != start {
		*held = heldPage{start, c.index.read(start, pageContent)}
	}
	return held.content[offset-start:][:size]
}
