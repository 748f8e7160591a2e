package store

import (
	"errors"
	"sync"
)

// Expected is a file that the store should have.
type Expected struct {
	LogFile
	// Last is the last entry of its segment that can be checked.
	Last uint64
	// Sealed is false for a segment that is still being written.
	Sealed bool
}

// Files lists what the store should have, oldest first, with each segment before
// the index and the checkpoint that are made from it. Only entries up to
// committed count, since later ones may be truncated at any time.
func (s *Store) Files(committed uint64) (files []Expected) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.anchor.Index > 0 {
		files = append(files, Expected{LogFile: LogFile{KindCheckpoint, s.anchor.Index + 1}, Sealed: true})
	}
	for i, seg := range s.segments {
		last := s.last.Index
		if i+1 < len(s.segments) {
			last = s.segments[i+1].First - 1
		}
		if last = min(last, committed); last < seg.First {
			break
		}
		files = append(files, Expected{LogFile{KindSegment, seg.First}, last, seg.bounds == nil})
		if seg.bounds == nil {
			files = append(files, Expected{LogFile{KindIndex, seg.First}, last, true})
		}
		if seg.bounds == nil && !seg.pruned {
			files = append(files, Expected{LogFile{KindCheckpoint, last + 1}, last, true})
		}
	}
	return files
}

// Bytes returns the size of the retained segments.
func (s *Store) Bytes() int64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if len(s.segments) == 0 {
		return 0
	}
	return s.last.End() - s.segments[0].Position
}

// Mend is MendSegment for a store that is open, and may be appending to that segment.
func (s *Store) Mend(first, last uint64, sources []Source) error {
	_, _, err := MendSegment(betweenAppends{s.fs, &s.writeMu}, s.dir, first, last, sources)
	return err
}

// betweenAppends is an FS whose writes exclude those of Append. An uncached append
// reads its first block and writes it back, which would undo a repair made in between.
type betweenAppends struct {
	FS
	mu *sync.Mutex
}

func (b betweenAppends) OpenFile(path string, flag int) (File, error) {
	f, err := b.FS.OpenFile(path, flag)
	if err != nil {
		return nil, err
	}
	return lockedFile{f, b.mu}, nil
}

type lockedFile struct {
	File
	mu *sync.Mutex
}

func (f lockedFile) WriteAt(b []byte, offset int64) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.File.WriteAt(b, offset)
}

// Rewrite writes a sealed segment's index anew, and the checkpoint after it unless that is pruned.
// ends is the position after each of its entries.
func (s *Store) Rewrite(index *OpenIndex, ends []int64, checkpoint *Checkpoint) error {
	seg := segment{Segment: index.Segment, bounds: []uint32{segmentHeaderSize}}
	seg.pruned = s.SpanStart(checkpoint.Last.Index+1) <= checkpoint.Last.Index
	for _, end := range ends {
		seg.bounds = append(seg.bounds, uint32(end-seg.Position))
	}
	return s.writeSealed(seg, index, checkpoint)
}

// Scan calls visit with each entry of a segment up to last, without using its
// index. An entry's Data is valid only during the call, except for the last one's.
func (s *Store) Scan(seg Segment, last uint64, visit func(*Entry) error) error {
	path := s.path(KindSegment, seg.First)
	reached, err := s.scanFile(seg, last, visit)
	if err == nil && reached < last {
		err = damaged(path, "entry %d is missing or fails its checksum", reached+1)
	}
	return err
}

// Repaired tells the store that a file is whole again.
func (s *Store) Repaired(file LogFile) error {
	s.handles.closeAll()
	if file.Kind != KindCheckpoint || file.First != s.First() {
		return nil
	}
	base, _, err := s.Checkpoint(file.First)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.anchor.Index == base.Last.Index {
		s.anchor = base.Last
	}
	return nil
}

// anchorOf returns the entry before the segment that starts at first. If its
// checkpoint is damaged that is a stub with no term, which is never handed out.
func (s *Store) anchorOf(first uint64) (Entry, *Checkpoint, error) {
	base, _, err := s.Checkpoint(first)
	if _, ok := errors.AsType[*DamageError](err); ok {
		return Entry{Index: first - 1}, nil, nil
	}
	if err != nil {
		return Entry{}, nil, err
	}
	return base.Last, base, nil
}
