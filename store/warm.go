package store

import (
	"sync"
	"sync/atomic"
)

const (
	// maxWarmed is how far back from the last copied entry the log is warmed. Consumers that
	// were keeping up return to the offsets that they committed some seconds before.
	maxWarmed = 512 << 20
	warmPiece = 1 << 20
)

// warming brings into the page cache what a follower wrote past it. After an election, each
// consumer would otherwise wait for the disk at every record, where long reads serve them all.
type warming struct {
	// copiedEnd is the position after the last entry that was written past the cache.
	copiedEnd atomic.Int64

	// reading lets one range at a time take the disk, and memory.
	reading sync.Mutex

	mu sync.Mutex
	// What lies between from and end is in the cache, or on its way there.
	from, end int64
}

// claim returns up to where the log should be warmed, for a reader that has come to a position.
func (w *warming) claim(position int64) (end int64) {
	copiedEnd := w.copiedEnd.Load()
	if position >= copiedEnd || position < copiedEnd-maxWarmed {
		return position
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.end != copiedEnd {
		w.from, w.end = copiedEnd, copiedEnd
	}
	end = w.from
	w.from = min(w.from, position-position%warmPiece)
	return end
}

// Approach says that a consumer reads its way forward from a position.
func (r *Reader) Approach(position int64) {
	if end := r.store.warming.claim(position); end > position {
		go r.store.warm(position-position%warmPiece, end)
	}
}

// warm ignores faults: the consumer that needs those bytes will meet them.
func (s *Store) warm(position, end int64) {
	s.warming.reading.Lock()
	defer s.warming.reading.Unlock()
	piece := make([]byte, warmPiece)
	for position < end && s.Err() == nil {
		size := min(warmPiece, end-position)
		seg, room := s.segmentFrom(position)
		if room > 0 {
			size = min(size, room)
			_ = s.readSegment(seg.First, piece[:size], position-seg.Position)
		}
		position += size
	}
}
