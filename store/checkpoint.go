package store

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
)

// Checkpoint is the state at the end of a segment. Its file is named after the
// entry that follows it, and is the same on every replica.
type Checkpoint struct {
	// Last is the segment's last entry, whole: Raft sends it like any other.
	Last Entry
	// Segments lists the sealed segments that retention had not taken by then.
	Segments []Segment
	State    []byte
}

// encode returns the file in parts, so that a large state is not copied.
func (c *Checkpoint) encode() [][]byte {
	b := appendPreamble(make([]byte, 0, 128+len(c.Last.Data)+16*len(c.Segments)), KindCheckpoint)
	b = be.AppendUint64(b, uint64(c.Last.Position))
	b = be.AppendUint32(b, uint32(len(c.Segments)))
	for _, seg := range c.Segments {
		b = be.AppendUint64(be.AppendUint64(b, seg.First), uint64(seg.Position))
	}
	b = c.Last.appendFrame(b)
	return [][]byte{b, c.State, be.AppendUint32(nil, Checksum(Checksum(0, b), c.State))}
}

// DecodeCheckpoint checks and decodes a checkpoint file's content.
func DecodeCheckpoint(file []byte) (*Checkpoint, error) {
	bad := errors.New("the checkpoint fails its checksum")
	b, ok := openBlock(file, KindCheckpoint)
	if !ok || len(b) < 12 || int(be.Uint32(b[8:])) > (len(b)-12)/16 {
		return nil, bad
	}
	position := int64(be.Uint64(b))
	c := &Checkpoint{Segments: make([]Segment, be.Uint32(b[8:]))}
	b = b[12:]
	for i := range c.Segments {
		c.Segments[i], b = Segment{First: be.Uint64(b), Position: int64(be.Uint64(b[8:]))}, b[16:]
	}
	if c.Last, c.State, ok = decodeEntry(b, position-entryHeaderSize); !ok {
		return nil, bad
	}
	c.Last.Data = slices.Clone(c.Last.Data) // it outlives the state
	return c, nil
}

// Checkpoint loads the checkpoint before the segment that starts at first, and
// also returns its file's content.
func (s *Store) Checkpoint(first uint64) (*Checkpoint, []byte, error) {
	path := s.path(KindCheckpoint, first)
	file, err := ReadFile(s.fs, path)
	if err != nil {
		return nil, nil, s.unlessDropped(Segment{First: first}, asDamage(path, err))
	}
	c, err := DecodeCheckpoint(file)
	if err != nil || c.Last.Index+1 != first {
		return nil, nil, s.suspect(damaged(path, "it fails its checksum"))
	}
	return c, file, nil
}

// Seal writes the index and the checkpoint of the oldest unsealed segment. The
// entry after that segment must be committed.
func (s *Store) Seal(index *OpenIndex, checkpoint *Checkpoint) error {
	next := checkpoint.Last.Index + 1
	if err := s.Mark(next); err != nil {
		return err
	}
	s.mu.RLock()
	seg := s.segments[s.segmentOf(checkpoint.Last.Index)]
	s.mu.RUnlock()
	if err := s.writeSealed(seg, index, checkpoint); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.segments[s.segmentOf(seg.First)].bounds = nil
	return nil
}

func (s *Store) writeSealed(seg segment, index *OpenIndex, checkpoint *Checkpoint) error {
	indexFile, checkpointFile := index.encode(seg), checkpoint.encode()
	return s.change(func() error {
		if err := WriteFile(s.fs, s.path(KindIndex, seg.First), indexFile); err != nil || seg.pruned {
			return err
		}
		return WriteFile(s.fs, s.path(KindCheckpoint, checkpoint.Last.Index+1), checkpointFile...)
	})
}

// DropBefore makes the checkpoint before the segment that starts at first the
// base, or the one before it that is kept, and deletes all that is older.
func (s *Store) DropBefore(first uint64) error {
	first = s.SpanStart(first)
	if first <= s.First() {
		return nil
	}
	anchor, _, err := s.anchorOf(first)
	if err != nil {
		return err
	}
	if err := s.updateMarker(func(m *marker) { m.base = first }); err != nil {
		return err
	}
	s.mu.Lock()
	s.anchor = anchor
	s.segments = slices.Delete(s.segments, 0, s.segmentOf(first-1)+1)
	s.mu.Unlock()
	return s.removeFiles(func(_ FileKind, index uint64) bool { return index < first })
}

// Reset replaces the whole log with a checkpoint of another replica, whose last
// entry this log must not contain. No Seal or DropBefore may be running.
func (s *Store) Reset(checkpoint *Checkpoint) error {
	// Entries from there on are from a deposed leader. Earlier ones may count
	// towards a majority, so they stay until the checkpoint is durable.
	if err := s.Truncate(checkpoint.Last.Index); err != nil {
		return err
	}
	first := checkpoint.Last.Index + 1
	err := s.change(func() error { return WriteFile(s.fs, s.path(KindCheckpoint, first), checkpoint.encode()...) })
	if err != nil {
		return err
	}
	s.syncMu.Lock()
	defer s.syncMu.Unlock()
	err = s.updateMarker(func(m *marker) {
		*m = marker{base: first, synced: first - 1, committed: first - 1}
		s.synced.Store(m.synced)
	})
	if err != nil {
		return err
	}
	s.mu.Lock()
	s.anchor, s.last, s.segments, s.tail = checkpoint.Last, checkpoint.Last, nil, tail{}
	s.mu.Unlock()
	if err := s.closeActive(); err != nil {
		return err
	}
	return s.removeFiles(func(_ FileKind, index uint64) bool { return index < first })
}

// removeFiles deletes the log files that match. A crash may bring some back:
// Open deletes those again.
func (s *Store) removeFiles(match func(kind FileKind, index uint64) bool) error {
	names, err := s.fs.ReadDir(s.dir)
	if err != nil {
		return err
	}
	for _, name := range names {
		kind, index, ok := parseName(name)
		if !ok || !match(kind, index) {
			continue
		}
		s.sizes.Delete(LogFile{kind, index})
		err := s.change(func() error {
			if err := s.fs.Remove(s.path(kind, index)); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return fmt.Errorf("deleting a file of the log: %w", err)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
