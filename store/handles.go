package store

import (
	"errors"
	"os"
	"sync"
	"time"
)

const (
	// handleLife is how long a deleted segment can go unnoticed by reads, and keep its disk space.
	handleLife = time.Second
	maxHandles = 16
)

// handles keeps the segments that are being read open, since opening one costs as
// much as reading a page from it.
type handles struct {
	mu   sync.Mutex
	open map[uint64]*handle // by the segment's first index
	// closings tells whoever opens a file that it may have been removed meanwhile.
	closings int
}

type handle struct {
	File
	expiry *time.Timer
}

// readSegment fills b from an offset in the segment that starts at first.
func (s *Store) readSegment(first uint64, b []byte, offset int64) error {
	h, err := s.handle(first)
	if h != nil {
		_, err = h.ReadAt(b, offset)
	}
	switch {
	case h == nil && err == nil, errors.Is(err, os.ErrClosed):
		return s.readAt(s.path(KindSegment, first), b, offset)
	case err != nil:
		return asDamage(s.path(KindSegment, first), err)
	}
	return nil
}

// handle returns nil if there is none to share. What it returns may be closed at any time.
func (s *Store) handle(first uint64) (*handle, error) {
	hs := &s.handles
	hs.mu.Lock()
	h, full, closings := hs.open[first], len(hs.open) >= maxHandles, hs.closings
	hs.mu.Unlock()
	if h != nil || full {
		return h, nil
	}
	// Without the lock, so that a slow disk holds up only this segment's readers.
	f, err := s.fs.OpenFile(s.path(KindSegment, first), os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	hs.mu.Lock()
	if hs.closings == closings && hs.open[first] == nil && len(hs.open) < maxHandles {
		h = &handle{f, time.AfterFunc(handleLife, hs.closeAll)}
		hs.open[first] = h
	}
	hs.mu.Unlock()
	if h == nil {
		f.Close()
	}
	return h, nil
}

// closeAll must follow the removal of a segment whose name can be used again.
func (hs *handles) closeAll() {
	hs.mu.Lock()
	closing := hs.open
	hs.open = map[uint64]*handle{}
	hs.closings++
	hs.mu.Unlock()
	for _, h := range closing {
		h.expiry.Stop()
		h.Close()
	}
}
