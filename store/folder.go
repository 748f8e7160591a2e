package store

import (
	"bytes"
	"errors"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"
)

// Folder is a read-only view of a store that nobody has open. Unlike Open, it
// changes nothing, and gets past damage.
type Folder struct {
	// Base is the first retained entry. The log was durable up to Synced, and
	// known to be committed up to Committed. It may go on beyond both.
	Base, Synced, Committed uint64
	// Files leaves out what Open would delete as left over from a crash.
	Files []LogFile
	// Kept is the paths of the files with bytes that a start has cut off the log.
	Kept []string

	store *Store // only its ways of reading are used
}

// OpenFolder reads a folder's marker and lists its files.
func OpenFolder(fsys FS, dir string) (*Folder, error) {
	path := filepath.Join(dir, MarkerName)
	data, err := ReadFile(fsys, path)
	if err != nil {
		return nil, asDamage(path, err)
	}
	marked, _, err := decodeMarker(path, data)
	if err != nil {
		return nil, err
	}
	f := &Folder{Base: marked.base, Synced: marked.synced, Committed: marked.committed, store: &Store{fs: fsys, dir: dir}}
	names, err := fsys.ReadDir(dir)
	for _, name := range names {
		if strings.HasSuffix(name, cutSuffix) {
			f.Kept = append(f.Kept, filepath.Join(dir, name))
		}
		file, ok := ParseLogFile(name)
		if ok && file.First >= f.Base && (file.Kind != KindCheckpoint || file.First-1 <= f.Committed) {
			f.Files = append(f.Files, file)
		}
	}
	return f, err
}

// Path returns where a file lies.
func (f *Folder) Path(file LogFile) string { return f.store.path(file.Kind, file.First) }

// Size returns the bytes of all the files.
func (f *Folder) Size() (total int64, err error) {
	for _, file := range f.Files {
		size, err := sizeOf(f.store.fs, f.Path(file))
		if err != nil {
			return 0, err
		}
		total += size
	}
	return total, nil
}

// CheckpointBefore returns the newest whole checkpoint from which a walk reaches
// an entry, or the first retained one. It is nil if that is the start of the log.
func (f *Folder) CheckpointBefore(index uint64) (*Checkpoint, error) {
	for _, file := range slices.Backward(f.Files) {
		if file.Kind != KindCheckpoint || file.First > index || file.First == f.Base {
			continue
		}
		if c, _, err := f.store.Checkpoint(file.First); !isDamage(err) {
			return c, err
		}
	}
	if f.Base == 1 {
		return nil, nil
	}
	c, _, err := f.store.Checkpoint(f.Base)
	return c, err
}

// Walk calls visit with each entry after a checkpoint, which may be nil. An
// entry's Data is valid only during the call. It ends quietly at a torn write,
// and with a *DamageError at anything else that is missing.
func (f *Folder) Walk(from *Checkpoint, visit func(*Entry) error) error {
	var last Entry
	if from != nil {
		last = from.Last
	}
	errForeign := errors.New("the segment continues another log")
	for holder := (Segment{}); ; {
		seg := Segment{First: last.Index + 1, Position: last.End()}
		_, err := f.store.scanFile(seg, math.MaxUint64, func(e *Entry) error {
			if e.previousSum != last.sum {
				return errForeign
			}
			last = *e
			return visit(e)
		})
		switch {
		case err != nil && !errors.Is(err, errForeign):
			return err
		case last.Index >= seg.First:
			holder = seg
			continue
		case last.Index >= f.Synced:
			return f.checkEnd(last, holder)
		case holder.First == 0 || slices.ContainsFunc(f.Files, func(file LogFile) bool { return file.First == seg.First }):
			holder = seg
		}
		return damaged(f.store.path(KindSegment, holder.First), "entry %d is missing or fails its checksum", seg.First)
	}
}

// checkEnd returns the damage, if what follows the last whole entry is rot and no torn write.
func (f *Folder) checkEnd(last Entry, holder Segment) error {
	var leftovers []leftover
	if holder.First != 0 {
		leftovers = append(leftovers, leftover{LogFile{KindSegment, holder.First}, last.End() - holder.Position})
	}
	if next := (LogFile{KindSegment, last.Index + 1}); slices.Contains(f.Files, next) {
		leftovers = append(leftovers, leftover{next, segmentHeaderSize})
	}
	reader := &Store{fs: f.store.fs, dir: f.store.dir, last: last}
	found, err := reader.remnant(leftovers)
	if err != nil {
		return err
	}
	return found.rot
}

// Check verifies every file that the log needs, and that they belong together.
// It returns what is damaged or missing. pruned is as firsts for Prune, and pace as for Verify.
func (f *Folder) Check(pruned []uint64, pace func(bytes int) error) (faults []*DamageError, err error) {
	note := func(result error) (whole bool) {
		if fault, ok := errors.AsType[*DamageError](result); ok {
			faults = append(faults, fault)
		} else if err == nil {
			err = result
		}
		return result == nil
	}
	var end Entry // of the last segment that was whole
	isWhole := func(kind FileKind, first, last uint64) (whole bool) {
		return err == nil && note(verify(f.store.fs, f.store.dir, LogFile{kind, first}, last, pace, &end))
	}
	starts, sealedBelow := f.segmentStarts()
	var before uint64 // the previous segment, if it is whole
	for i, first := range starts {
		last := f.Synced
		if i+1 < len(starts) {
			last = starts[i+1] - 1
		}
		_, isPruned := slices.BinarySearch(pruned, first)
		isPruned = isPruned && first > f.Base
		checkpoint := first > 1 && first <= sealedBelow && !isPruned && isWhole(KindCheckpoint, first, 0)
		if first < sealedBelow {
			isWhole(KindIndex, first, 0)
		}
		var after uint64
		header := segmentHeader(&end)
		if first <= last && isWhole(KindSegment, first, last) {
			after = first
		}
		if checkpoint {
			note(f.checkJoint(first, before, after))
		} else if isPruned && before != 0 && after != 0 {
			note(f.expect(after, 0, header, LogFile{KindSegment, before}))
		}
		before = after
	}
	return faults, err
}

// segmentStarts returns where the synced segments start, also those whose files
// are gone, and the start that the newest checkpoint precedes.
func (f *Folder) segmentStarts() (starts []uint64, sealedBelow uint64) {
	known, sealedBelow := map[uint64]bool{f.Base: true}, f.Base
	for _, file := range f.Files {
		if file.Kind == KindCheckpoint {
			sealedBelow = file.First
		}
		if file.Kind == KindSegment && file.First <= f.Synced || file.Kind == KindCheckpoint {
			known[file.First] = true
		}
	}
	if newest, _ := f.CheckpointBefore(math.MaxUint64); newest != nil { // Check reports the fault itself
		for _, seg := range newest.Segments {
			known[max(seg.First, f.Base)] = true
		}
	}
	return slices.Sorted(maps.Keys(known)), sealedBelow
}

// checkJoint finds a file that is whole but from another log: a checkpoint must
// end the segment before it and start the one after. Zero skips either.
func (f *Folder) checkJoint(first, before, after uint64) error {
	c, _, err := f.store.Checkpoint(first)
	if err != nil {
		return err
	}
	checkpoint := LogFile{KindCheckpoint, first}
	if n := len(c.Segments); before != 0 && n > 0 {
		err = f.expect(before, c.Last.Position-entryHeaderSize-c.Segments[n-1].Position, be.AppendUint32(nil, c.Last.sum), checkpoint)
	}
	if after != 0 && err == nil {
		err = f.expect(after, 0, segmentHeader(&c.Last), checkpoint)
	}
	return err
}

// expect checks that a segment has the bytes at an offset that its neighbour implies.
func (f *Folder) expect(seg uint64, offset int64, want []byte, neighbour LogFile) error {
	path, got := f.store.path(KindSegment, seg), make([]byte, len(want))
	if err := f.store.readAt(path, got, max(offset, 0)); err != nil && !isDamage(err) {
		return err
	}
	if !bytes.Equal(got, want) {
		return damaged(path, "it is not of the same log as %s", neighbour.Name())
	}
	return nil
}

func isDamage(err error) bool {
	_, ok := errors.AsType[*DamageError](err)
	return ok
}
