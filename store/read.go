package store

import (
	"slices"
	"sort"
	"sync"
)

// maxEntriesPerRead bounds one call of Entries.
const maxEntriesPerRead = 4096

// Entry returns one entry, checked, or ErrNotFound.
func (s *Store) Entry(index uint64) (Entry, error) {
	entries, err := s.Entries(index, 0)
	if err != nil {
		return Entry{}, err
	}
	return entries[0], nil
}

// Entries returns the entry at index and, within about maxBytes, some that
// follow it. All are checked. If the first is not in the log it returns ErrNotFound.
func (s *Store) Entries(index uint64, maxBytes int) ([]Entry, error) {
	for {
		s.mu.RLock()
		last, anchor := s.last, s.anchor
		if index == 0 || index < anchor.Index || index > last.Index {
			s.mu.RUnlock()
			return nil, ErrNotFound
		}
		if index == anchor.Index {
			s.mu.RUnlock()
			if anchor.Term == 0 {
				return nil, s.suspect(damaged(s.path(KindCheckpoint, index+1), "it does not give entry %d", index))
			}
			return []Entry{anchor}, nil
		}
		if cached := s.tail.from(index); cached != nil {
			count := 1
			for count < min(len(cached), maxEntriesPerRead) && cached[count].End()-cached[0].Position <= int64(maxBytes) {
				count++
			}
			cached = slices.Clone(cached[:count])
			s.mu.RUnlock()
			return cached, nil
		}
		seg := s.segments[s.segmentOf(index)]
		s.mu.RUnlock()

		entries, err := s.readEntries(seg, index, maxBytes)
		if err == nil || !s.changedSince(&last, index) {
			return entries, s.suspect(err)
		}
	}
}

// changedSince reports whether a failed read of an entry may have raced with its
// removal, by retention or by a truncation since the log ended with last.
func (s *Store) changedSince(last *Entry, index uint64) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return index <= s.anchor.Index || s.last.Index < last.Index || s.last.Term != last.Term
}

// boundsFrom returns the offsets that enclose at least limit entries from index on, if there are as many.
func (s *Store) boundsFrom(seg segment, index uint64, limit int) ([]uint32, error) {
	if seg.bounds != nil {
		return seg.bounds[index-seg.First:], nil
	}
	return s.index(seg.Segment).bounds(int(index-seg.First), limit)
}

func (s *Store) readEntries(seg segment, index uint64, maxBytes int) ([]Entry, error) {
	limit := min(1+maxBytes/entryHeaderSize, maxEntriesPerRead)
	bounds, err := s.boundsFrom(seg, index, limit)
	if err != nil {
		return nil, err
	}
	count := 1
	for count < min(len(bounds)-1, limit) && int(bounds[count+1]-bounds[0]) <= maxBytes {
		count++
	}
	if count == 1 && bounds[1]-bounds[0] > entryHeaderSize+MaxEntrySize {
		return nil, damaged(s.path(KindIndex, seg.First), "it gives entry %d an impossible size", index)
	}
	path, frames := s.path(KindSegment, seg.First), make([]byte, bounds[count]-bounds[0])
	if err := s.readAt(path, frames, int64(bounds[0])); err != nil {
		return nil, err
	}
	entries := make([]Entry, 0, count)
	for i := range count {
		e, rest, ok := decodeEntry(frames, seg.Position+int64(bounds[i]))
		ok = ok || s.tolerate != nil && s.tolerate(seg.Segment, &e)
		if !ok || e.Index != index+uint64(i) || i > 0 && e.previousSum != entries[i-1].sum {
			if i > 0 {
				break
			}
			return nil, damaged(path, "entry %d fails its checksum", index)
		}
		entries, frames = append(entries, e), rest
	}
	return entries, nil
}

// Reader reads committed bytes by position, without checking them. It is for one goroutine.
type Reader struct {
	store  *Store
	buffer *[]byte
}

var readBuffers = sync.Pool{New: func() any { return new([]byte) }}

// Reader returns a Reader.
func (s *Store) Reader() Reader { return Reader{store: s} }

// Cached returns the bytes at a position if they are in memory, or else nil.
func (r *Reader) Cached(position int64, size int) []byte {
	r.store.mu.RLock()
	defer r.store.mu.RUnlock()
	return r.store.tail.at(position, size)
}

// Read returns size bytes at a position, valid until the next call or Recycle. It returns
// ErrNotFound unless they lie in one retained segment.
func (r *Reader) Read(position int64, size int) ([]byte, error) {
	if cached := r.Cached(position, size); cached != nil {
		return cached, nil
	}
	s := r.store
	seg, ok := s.segmentAt(position, size)
	if !ok {
		return nil, ErrNotFound
	}
	b := r.room(size)
	if err := s.readSegment(seg.First, b, position-seg.Position); err != nil {
		return nil, s.unlessDropped(seg, err)
	}
	return b, nil
}

// room returns the reader's buffer, with a size.
func (r *Reader) room(size int) []byte {
	if r.buffer == nil {
		r.buffer = readBuffers.Get().(*[]byte)
	}
	*r.buffer = slices.Grow((*r.buffer)[:0], size)[:size]
	return *r.buffer
}

// Damaged returns the error for bytes at a position that failed the caller's check.
func (r *Reader) Damaged(position int64) error {
	seg, ok := r.store.segmentAt(position, 0)
	if !ok {
		return ErrNotFound
	}
	return r.store.suspect(damaged(r.store.path(KindSegment, seg.First), "the record at byte %d fails its checksum", position-seg.Position))
}

// Recycle gives the buffer back, for a caller that keeps nothing of what it read.
func (r *Reader) Recycle() {
	if r.buffer != nil {
		readBuffers.Put(r.buffer)
		r.buffer = nil
	}
}

// segmentAt returns the segment that has size bytes at a position.
func (s *Store) segmentAt(position int64, size int) (Segment, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	next := sort.Search(len(s.segments), func(i int) bool { return s.segments[i].Position > position })
	end := s.last.End()
	if next < len(s.segments) {
		end = s.segments[next].Position
	}
	if next == 0 || int64(size) > end-position {
		return Segment{}, false
	}
	return s.segments[next-1].Segment, true
}

// unlessDropped returns err, or ErrNotFound if retention has taken the segment.
func (s *Store) unlessDropped(seg Segment, err error) error {
	if err != nil && seg.First < s.First() {
		return ErrNotFound
	}
	return s.suspect(err)
}
