package store

import (
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
)

// Append writes entries, which must continue the log, and sets their positions.
// They are durable only after Sync.
func (s *Store) Append(entries []Entry) error {
	return s.change(func() error {
		for len(entries) > 0 {
			count := 1
			for count < len(entries) && !entries[count].StartsSegment {
				count++
			}
			if entries[0].StartsSegment || s.last.Index == 0 {
				if err := s.startSegment(); err != nil {
					return err
				}
			}
			if err := s.appendToActive(entries[:count]); err != nil {
				return err
			}
			entries = entries[count:]
		}
		return nil
	})
}

func (s *Store) appendToActive(entries []Entry) error {
	if s.active == nil {
		return fmt.Errorf("entry %d follows a sealed segment but does not start a new one", entries[0].Index)
	}
	open := s.newest()
	offset := int64(open.bounds[len(open.bounds)-1])
	headers, parts := make([]byte, 0, len(entries)*entryHeaderSize), make([][]byte, 0, 2*len(entries)+1)
	previous, end := &s.last, open.Position+offset
	for i := range entries {
		e := &entries[i]
		if e.Index != previous.Index+1 || e.Term < previous.Term {
			return fmt.Errorf("entry %d of term %d cannot follow entry %d of term %d", e.Index, e.Term, previous.Index, previous.Term)
		}
		e.previousSum = previous.sum
		e.Position = end + entryHeaderSize
		if len(e.Data) > MaxEntrySize || e.End()-open.Position > math.MaxUint32 {
			return fmt.Errorf("entry %d of %d bytes does not fit its segment", e.Index, len(e.Data))
		}
		headers = e.appendHeader(headers)
		parts = append(parts, headers[i*entryHeaderSize:], e.Data)
		previous, end = e, e.End()
		if e.Expected != 0 && e.Expected != e.sum {
			return fmt.Errorf("entry %d was damaged on its way here, or this log differs from the leader's before it", e.Index)
		}
		open.bounds = append(open.bounds, uint32(e.End()-open.Position))
	}
	if err := s.writeFrames(parts, offset, entries[0].Expected != 0); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.segments[len(s.segments)-1].bounds = open.bounds
	for _, e := range entries {
		s.tail.add(e)
	}
	s.last = *previous
	return nil
}

// writeFrames keeps copies of another replica's entries out of the page cache,
// since consumers read from the leader.
func (s *Store) writeFrames(parts [][]byte, offset int64, copied bool) error {
	parts = append(parts, s.padding.after(offset, totalSize(parts)))
	f := s.active
	if copied {
		f = s.uncached
	}
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	return writeGathered(f, parts, offset)
}

// startSegment syncs the active segment first, so that a Sync of the new file
// alone covers everything before it.
func (s *Store) startSegment() error {
	if err := s.Trim(); err != nil {
		return err
	}
	s.syncMu.Lock()
	defer s.syncMu.Unlock()
	if err := errors.Join(s.closeActive(), s.Mark(0)); err != nil {
		return err
	}
	next := Segment{First: s.last.Index + 1, Position: s.last.End()}
	if err := s.activate(next.First, os.O_CREATE|os.O_TRUNC); err != nil {
		return err
	}
	if err := writeDurably(s.active, segmentHeader(&s.last), 0); err != nil {
		return err
	}
	if err := s.fs.SyncDir(s.dir); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.segments = append(s.segments, segment{Segment: next, bounds: []uint32{segmentHeaderSize}})
	return nil
}

// Sync returns once the log is durable up to index, or up to its end if it is
// shorter. Callers that wait at the same time share one fsync.
func (s *Store) Sync(index uint64) error {
	if s.synced.Load() >= index {
		return nil
	}
	s.syncMu.Lock()
	defer s.syncMu.Unlock()
	return s.syncActive(index)
}

func (s *Store) syncActive(index uint64) error {
	written := s.Last().Index
	if s.synced.Load() >= min(index, written) {
		return nil
	}
	// The failure is recorded before syncMu is released, so nobody syncs again.
	return s.change(func() error {
		if err := s.active.Sync(); err != nil {
			return err
		}
		s.synced.Store(written)
		return nil
	})
}

func (s *Store) activate(first uint64, flag int) (err error) {
	path := s.path(KindSegment, first)
	if s.active, err = s.fs.OpenFile(path, os.O_RDWR|flag); err == nil {
		s.uncached, err = s.fs.OpenFile(path, os.O_RDWR|Uncached)
	}
	s.padding.end = 0
	return err
}

// Trim cuts off the zeros after the last entry, and makes the whole log durable.
func (s *Store) Trim() error {
	s.syncMu.Lock()
	defer s.syncMu.Unlock()
	return s.change(s.trimActive)
}

func (s *Store) trimActive() error {
	if s.active != nil {
		if err := s.active.Truncate(s.last.End() - s.newest().Position); err != nil {
			return err
		}
		if err := s.active.Sync(); err != nil {
			return err
		}
	}
	s.synced.Store(s.last.Index)
	return nil
}

func (s *Store) closeActive() (err error) {
	for _, f := range []File{s.active, s.uncached} {
		if f != nil {
			err = errors.Join(err, f.Close())
		}
	}
	s.active, s.uncached = nil, nil
	return err
}

// newest returns the last segment, or a zero one.
func (s *Store) newest() segment {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if len(s.segments) == 0 {
		return segment{}
	}
	return s.segments[len(s.segments)-1]
}

// Truncate durably removes the entries from index on. None may be in a sealed segment.
func (s *Store) Truncate(index uint64) error {
	if index > s.last.Index {
		return nil
	}
	return s.change(func() error {
		var previous Entry
		if index > 1 {
			var err error
			if previous, err = s.Entry(index - 1); err != nil {
				return fmt.Errorf("truncating from entry %d: %w", index, err)
			}
		}
		s.syncMu.Lock()
		defer s.syncMu.Unlock()
		// The marker goes first, or a crash would leave what looks like damage.
		s.synced.Store(min(s.synced.Load(), previous.Index))
		if err := s.Mark(0); err != nil {
			return err
		}

		s.mu.Lock()
		keep := s.segmentOf(previous.Index) + 1
		gone := slices.Clone(s.segments[keep:])
		s.segments = s.segments[:keep]
		if keep > 0 && s.segments[keep-1].bounds != nil {
			open := &s.segments[keep-1]
			open.bounds = slices.Clone(open.bounds[:index-open.First+1]) // readers may hold the old ones
		}
		s.last, s.tail = previous, tail{}
		s.mu.Unlock()

		if err := s.closeActive(); err != nil {
			return err
		}
		for _, seg := range slices.Backward(gone) {
			if err := s.fs.Remove(s.path(KindSegment, seg.First)); err != nil {
				return err
			}
		}
		s.handles.closeAll()
		if err := s.fs.SyncDir(s.dir); err != nil {
			return err
		}
		return s.openActive()
	})
}

// openActive opens and trims the last segment, unless it is sealed.
func (s *Store) openActive() error {
	if open := s.newest(); open.bounds != nil {
		if err := s.activate(open.First, 0); err != nil {
			return err
		}
	}
	return s.trimActive()
}
