package store

import (
	"errors"
	"os"
	"slices"
)

// Prune deletes the checkpoints before the segments that start at firsts, which is sorted,
// and stops expecting them. The base stays. committed is the entry that decided this: the
// marker names it first, so that whoever opens the folder after a crash replays that far.
func (s *Store) Prune(firsts []uint64, committed uint64) error {
	news := false
	s.mu.Lock()
	for _, first := range firsts {
		if i := s.segmentOf(first - 1); i >= 0 && !s.segments[i].pruned {
			s.segments[i].pruned, news = true, true
		}
	}
	s.mu.Unlock()
	if !news {
		return nil
	}
	if err := s.Mark(committed); err != nil {
		return err
	}
	base := s.First()
	return s.removeFiles(func(kind FileKind, first uint64) bool {
		_, listed := slices.BinarySearch(firsts, first)
		return kind == KindCheckpoint && listed && first > base
	})
}

// SpanStart returns the newest checkpoint at or before the start of a segment that has not
// been pruned, as the index that follows it. The oldest that it returns is First.
func (s *Store) SpanStart(first uint64) uint64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for i := s.segmentOf(first - 1); i >= 0 && s.segments[i].pruned; i-- {
		first = s.segments[i].First
	}
	return max(first, s.anchor.Index+1)
}

// FileSize returns the size of an index or a checkpoint that the store should have.
// One that cannot be opened counts as empty, and goes to repair.
func (s *Store) FileSize(file LogFile) int64 {
	if size, known := s.sizes.Load(file); known {
		return size.(int64)
	}
	size, err := sizeOf(s.fs, s.path(file.Kind, file.First))
	if err != nil {
		s.Suspect(file)
		return 0
	}
	s.sizes.Store(file, size)
	return size
}

func sizeOf(fsys FS, path string) (int64, error) {
	f, err := fsys.OpenFile(path, os.O_RDONLY)
	if err != nil {
		return 0, err
	}
	size, err := f.Size()
	return size, errors.Join(err, f.Close())
}
