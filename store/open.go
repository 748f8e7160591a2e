package store

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"
)

// Leniency says what Open may do about damage, beyond reporting it.
type Leniency struct {
	// Tolerate, if not nil, may accept an entry that fails its checksum and is no
	// torn write. Such an entry must never be replicated. It is for a log that has no
	// other copy, so Open then also keeps all that it cuts off, and never cuts off rot.
	Tolerate func(*Entry) bool
	// Cut ends the log before its first damage. The node must then never vote
	// as its former self: it has lost what it acknowledged.
	Cut bool
	// Keep copies all that is cut off the end of the log to files beside it.
	Keep bool
	// BeforeCut, if not nil, is called when what follows the last whole entry has been
	// kept or may be rot, while the signs of that are still on the disk.
	BeforeCut func(Cut) error
}

// Open recovers the log in dir, which must exist. It returns the newest whole
// checkpoint, or nil if the log must be replayed from its first entry. Only the
// segments after that checkpoint are read. A *DamageError leaves dir unchanged.
func Open(fsys FS, dir string) (*Store, *Checkpoint, error) { return OpenWith(fsys, dir, Leniency{}) }

// OpenWith is Open for a log that may be damaged.
func OpenWith(fsys FS, dir string, leniency Leniency) (*Store, *Checkpoint, error) {
	pages, err := lru.New[pageKey, []byte](cachedPages)
	if err != nil {
		return nil, nil, err
	}
	s := &Store{fs: fsys, dir: dir, pages: pages, handles: handles{open: map[uint64]*handle{}}, suspects: suspects{more: make(chan struct{}, 1)}}
	checkpoint, err := s.recover(leniency)
	if err != nil {
		return nil, nil, errors.Join(err, s.Close())
	}
	return s, checkpoint, nil
}

func (s *Store) recover(leniency Leniency) (*Checkpoint, error) {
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
		if ok && kind == KindCheckpoint {
			checkpoints = append(checkpoints, index)
		}
	}
	if err := s.openMarker(blank); err != nil {
		return nil, err
	}
	marked := s.marker.current
	synced, found := marked.synced, uint64(math.MaxUint64)
	defer func() { found = s.last.Index }() // what is appended later gets no such allowance
	if leniency.Tolerate != nil {
		s.tolerate = func(seg Segment, e *Entry) bool {
			rotten := e.Index <= synced || e.Index <= found && !looksTorn(e.Data, e.Position-seg.Position)
			return rotten && leniency.Tolerate(e)
		}
	}
	checkpoint, err := s.loadNewest(checkpoints, marked)
	if _, lost := errors.AsType[*DamageError](err); lost && leniency.Cut {
		// With no checkpoint to start from, none of the log is of use.
		s.anchor, marked.base = Entry{}, 1
		err = s.removeFiles(func(FileKind, uint64) bool { return true })
	}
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
		if !leniency.Cut {
			return nil, s.missingEntry(marked.synced)
		}
		marked.synced, marked.committed = s.last.Index, min(marked.committed, s.last.Index)
		if err := s.updateMarker(func(m *marker) { *m = marked }); err != nil {
			return nil, err
		}
	}
	if s.last.Index > sealed {
		if s.last, err = s.readLast(); err != nil {
			return nil, err
		}
	}

	if err := s.prepareCut(s.leftovers(names), leniency); err != nil {
		return nil, err
	}

	// Nothing is deleted or cut until the log is known to be whole.
	err = s.removeFiles(func(kind FileKind, index uint64) bool {
		return index < marked.base || kind == KindSegment && index > s.last.Index || kind == KindCheckpoint && index-1 > marked.committed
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
		if s.anchor, newest, err = s.anchorOf(marked.base); err != nil {
			return nil, err
		}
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
	if newest == nil && marked.base > 1 {
		return nil, damaged(s.path(KindCheckpoint, marked.base), "it is missing or fails its checksum, and no later checkpoint is whole")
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
	seg := segment{First: s.last.Index + 1, Position: s.last.End(), bounds: []uint32{segmentHeaderSize}}
	errForeign := errors.New("the segment continues another log")
	_, err = s.scanFile(seg.Segment, math.MaxUint64, func(e *Entry) error {
		if e.previousSum != s.last.sum {
			return errForeign
		}
		s.last, seg.bounds = *e, append(seg.bounds, uint32(e.End()-seg.Position))
		return nil
	})
	if errors.Is(err, errForeign) || s.last.Index < seg.First && err == nil {
		return false, nil
	}
	s.segments = append(s.segments, seg)
	return true, err
}

// scanFile calls visit with a segment's entries up to last, for as long as they
// are whole, and returns the index of the last of them.
func (s *Store) scanFile(seg Segment, last uint64, visit func(*Entry) error) (reached uint64, err error) {
	f, err := s.fs.OpenFile(s.path(KindSegment, seg.First), os.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) {
		return seg.First - 1, nil
	}
	if err != nil {
		return 0, err
	}
	defer f.Close()
	frames := frameReader{in: bufio.NewReaderSize(io.NewSectionReader(f, 0, math.MaxUint32), 256<<10)}
	if s.tolerate != nil {
		frames.tolerate = func(e *Entry) bool { return s.tolerate(seg, e) }
	}
	previous, ok, err := readSegmentHeader(frames.in, seg.First)
	ok = ok && previous.Position == seg.Position
	for previous.Position += segmentHeaderSize; ok && err == nil && previous.Index < last; {
		var e Entry
		if e, ok, err = frames.next(&previous, previous.End()); ok {
			previous, err = e, visit(&e)
		}
	}
	return previous.Index, err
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
	path := s.path(KindSegment, missing)
	if n := len(s.segments); n > 0 && s.segments[n-1].bounds != nil && s.readAt(path, nil, 0) != nil {
		path = s.path(KindSegment, s.segments[n-1].First)
	}
	detail := fmt.Sprintf("entry %d is missing or fails its checksum, though the log was synced up to entry %d", missing, synced)
	return &DamageError{Path: path, Detail: detail, Entry: missing}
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
