package store

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"
)

// Open recovers the log in dir, which must exist. It returns the newest whole
// checkpoint, or nil if the log must be replayed from its first entry. Only the
// segments after that checkpoint are read.
func Open(fsys FS, dir string) (*Store, *Checkpoint, error) {
	pages, err := lru.New[pageKey, []byte](cachedPages)
	if err != nil {
		return nil, nil, err
	}
	s := &Store{fs: fsys, dir: dir, pages: pages}
	checkpoint, err := s.recover()
	if err != nil {
		return nil, nil, errors.Join(err, s.Close())
	}
	return s, checkpoint, nil
}

func (s *Store) recover() (*Checkpoint, error) {
	names, err := s.fs.ReadDir(s.dir)
	if err != nil {
		return nil, err
	}
	// The last process may have died before it made these names durable.
	if err := s.fs.SyncDir(s.dir); err != nil {
		return nil, err
	}
	blank := true
	var checkpoints []uint64
	for _, name := range names {
		kind, index, ok := parseName(name)
		blank = blank && !ok
		if ok && kind == kindCheckpoint {
			checkpoints = append(checkpoints, index)
		}
	}
	if err := s.openMarker(blank); err != nil {
		return nil, err
	}
	marked := s.marker.current
	checkpoint, err := s.loadNewest(checkpoints, marked)
	if err != nil {
		return nil, err
	}
	sealed := s.last.Index

	for more := true; more; {
		if more, err = s.scanSegment(); err != nil {
			return nil, err
		}
	}
	if s.last.Index < marked.synced {
		return nil, s.missingEntry(marked.synced)
	}
	if s.last.Index > sealed {
		if s.last, err = s.readLast(); err != nil {
			return nil, err
		}
	}

	// Nothing is deleted or cut until the log is known to be whole.
	err = s.removeFiles(func(kind fileKind, index uint64) bool {
		return index < marked.base || kind == kindSegment && index > s.last.Index || kind == kindCheckpoint && index-1 > marked.committed
	})
	for _, name := range names {
		if err == nil && strings.HasSuffix(name, tempSuffix) {
			if err = s.fs.Remove(filepath.Join(s.dir, name)); errors.Is(err, fs.ErrNotExist) {
				err = nil
			}
		}
	}
	if err == nil {
		err = s.fs.SyncDir(s.dir)
	}
	if err == nil {
		err = s.openActive()
	}
	if err == nil {
		err = s.rewriteAfter(marked.synced)
	}
	return checkpoint, err
}

// loadNewest starts the log from the newest whole checkpoint. Replay writes the
// later ones anew.
func (s *Store) loadNewest(checkpoints []uint64, marked marker) (newest *Checkpoint, err error) {
	if marked.base > 1 {
		if newest, _, err = s.Checkpoint(marked.base); err != nil {
			return nil, err
		}
		s.anchor = newest.Last
	}
	for _, first := range slices.Backward(checkpoints) {
		// One beyond the committed index is left from a Reset that did not finish.
		if first <= marked.base || first-1 > marked.committed {
			continue
		}
		c, _, err := s.Checkpoint(first)
		if err == nil {
			newest = c
			break
		}
		if _, ok := errors.AsType[*DamageError](err); !ok {
			return nil, err
		}
	}
	if newest != nil {
		s.last = newest.Last
		for _, seg := range newest.Segments {
			if seg.First >= marked.base {
				s.segments = append(s.segments, segment{Segment: seg})
			}
		}
	}
	return newest, nil
}

// scanSegment adds the whole entries of the segment that follows s.last, and
// reports whether there were any. It leaves s.last with unusable Data of the
// right length.
func (s *Store) scanSegment() (more bool, err error) {
	seg := segment{Segment: Segment{First: s.last.Index + 1, Position: s.last.End()}, bounds: []uint32{segmentHeaderSize}}
	f, err := s.fs.OpenFile(s.path(kindSegment, seg.First), os.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	defer f.Close()
	size, err := f.Size()
	if err != nil || size < segmentHeaderSize {
		return false, err
	}
	in := bufio.NewReaderSize(io.NewSectionReader(f, 0, size), 256<<10)
	frame := make([]byte, segmentHeaderSize)
	if _, err := io.ReadFull(in, frame); err != nil || !bytes.Equal(frame, segmentHeader(&s.last)) {
		return false, err
	}
	for offset := int64(segmentHeaderSize); size-offset >= entryHeaderSize; {
		header, err := in.Peek(entryHeaderSize)
		if err != nil {
			return false, err
		}
		length := frameSize(header)
		if int64(length) > min(size-offset, entryHeaderSize+MaxEntrySize) {
			break
		}
		frame = slices.Grow(frame[:0], length)[:length]
		if _, err := io.ReadFull(in, frame); err != nil {
			return false, err
		}
		e, _, ok := decodeEntry(frame, seg.Position+offset)
		if !ok || e.Index != s.last.Index+1 || e.previousSum != s.last.sum {
			break
		}
		offset += int64(length)
		s.last, seg.bounds = e, append(seg.bounds, uint32(offset))
	}
	if s.last.Index < seg.First {
		return false, nil
	}
	s.segments = append(s.segments, seg)
	return true, nil
}

func (s *Store) readLast() (Entry, error) {
	entries, err := s.readEntries(s.segments[len(s.segments)-1], s.last.Index, 0)
	if err != nil {
		return Entry{}, err
	}
	return entries[0], nil
}

// missingEntry names the file that should have held the entry after s.last.
func (s *Store) missingEntry(synced uint64) error {
	missing := s.last.Index + 1
	path := s.path(kindSegment, missing)
	if n := len(s.segments); n > 0 && s.segments[n-1].bounds != nil && s.readAt(path, nil, 0) != nil {
		path = s.path(kindSegment, s.segments[n-1].First)
	}
	return damaged(path, "entry %d is missing or fails its checksum, though the log was synced up to entry %d", missing, synced)
}

// rewriteAfter writes the entries after index again. If the last process stopped
// on a failed fsync, the kernel still shows their pages but calls them clean, and
// no later fsync would bring them to the disk. Earlier segments were synced
// before the active one was made.
func (s *Store) rewriteAfter(index uint64) error {
	if s.active == nil || index >= s.last.Index {
		return nil
	}
	open := s.segments[len(s.segments)-1]
	from, end := int64(open.bounds[max(index+1, open.First)-open.First]), s.last.End()-open.Position
	if _, err := io.CopyBuffer(io.NewOffsetWriter(s.active, from), io.NewSectionReader(s.active, from, end-from), make([]byte, 1<<20)); err != nil {
		return err
	}
	return s.active.Sync()
}
