package store

import (
	"errors"
	"path/filepath"
	"slices"
	"sort"
	"strings"
	"sync"
	"time"
)

// repairWait bounds how long one read waits for repairs.
const repairWait = 10 * time.Second

// suspects is where reads that meet damage find whoever repairs it.
type suspects struct {
	mu    sync.Mutex
	files []LogFile
	more  chan struct{}
	// handled is closed when the files that are listed now have been dealt with.
	// It is nil while nobody repairs.
	handled chan struct{}
}

// RepairWith calls repair with the files in which reads have met damage, and again
// whenever there are more, or after the pause that it returns unless that is zero.
// Reads wait until it returns. It ends when stop is closed.
func (s *Store) RepairWith(stop <-chan struct{}, repair func([]LogFile) (pause time.Duration)) {
	for {
		files, handled := s.suspects.take(make(chan struct{}))
		var again <-chan time.Time
		if pause := repair(files); pause > 0 {
			again = time.After(pause)
		}
		if handled != nil {
			close(handled)
		}
		select {
		case <-s.suspects.more:
		case <-again:
		case <-stop:
			_, handled = s.suspects.take(nil)
			close(handled)
			return
		}
	}
}

func (ss *suspects) take(next chan struct{}) (files []LogFile, handled chan struct{}) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	files, handled = ss.files, ss.handled
	ss.files, ss.handled = nil, next
	return files, handled
}

func (ss *suspects) add(file LogFile) (handled <-chan struct{}) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if !slices.Contains(ss.files, file) {
		ss.files = append(ss.files, file)
		select {
		case ss.more <- struct{}{}:
		default:
		}
	}
	return ss.handled
}

// Suspect has a file checked, and repaired if need be.
func (s *Store) Suspect(file LogFile) { s.suspects.add(file) }

// suspect notes the file that err says is damaged, if it does, and returns err.
func (s *Store) suspect(err error) error {
	if file, ok := damagedFile(err); ok {
		s.Suspect(file)
	}
	return err
}

func damagedFile(err error) (LogFile, bool) {
	damage, ok := errors.AsType[*DamageError](err)
	if !ok {
		return LogFile{}, false
	}
	return ParseLogFile(filepath.Base(damage.Path))
}

// ReadWhole runs read. If that meets damage, it waits for an attempt to repair the
// file and runs it again. Its error may be shown to a client: it names no folder.
func (s *Store) ReadWhole(read func() error) error {
	err := read()
	if err == nil {
		return nil
	}
	var tried []LogFile
	deadline := time.Now().Add(repairWait)
	for {
		file, damaged := damagedFile(err)
		if !damaged || slices.Contains(tried, file) || !s.awaitRepair(file, deadline) {
			return s.withoutFolder(err)
		}
		tried, err = append(tried, file), read()
	}
}

func (s *Store) awaitRepair(file LogFile, deadline time.Time) bool {
	handled := s.suspects.add(file)
	if handled == nil {
		return false
	}
	select {
	case <-handled:
		return true
	case <-time.After(time.Until(deadline)):
		return false
	}
}

// reworded is an error under another text.
type reworded struct {
	error
	text string
}

func (e reworded) Error() string { return e.text }
func (e reworded) Unwrap() error { return e.error }

func (s *Store) withoutFolder(err error) error {
	folder := filepath.Clean(s.dir) + string(filepath.Separator)
	if err == nil || !strings.Contains(err.Error(), folder) {
		return err
	}
	return reworded{err, strings.ReplaceAll(err.Error(), folder, "")}
}

// CheckAt returns the damage, if any, in the entry that holds a position. It tells
// bad bytes from a position at which nothing starts.
func (s *Store) CheckAt(position int64) error {
	at, ok := s.segmentAt(position, 0)
	if !ok {
		return nil
	}
	s.mu.RLock()
	i := s.segmentOf(at.First)
	if i < 0 {
		s.mu.RUnlock()
		return nil // retention has just taken it
	}
	seg, next := s.segments[i], s.last.Index+1
	if i+1 < len(s.segments) {
		next = s.segments[i+1].First
	}
	s.mu.RUnlock()

	n := sort.Search(int(next-seg.First), func(n int) bool {
		bounds, err := s.boundsFrom(seg, seg.First+uint64(n), 1)
		// Reading the entry meets the index's fault again.
		return err != nil || len(bounds) < 2 || seg.Position+int64(bounds[1]) > position
	})
	e, err := s.Entry(seg.First + uint64(n))
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	stored := e.sum
	e.appendFrame(nil)
	if e.sum != stored { // it was tolerated
		return s.suspect(damaged(s.path(KindSegment, seg.First), "entry %d fails its checksum", e.Index))
	}
	return nil
}
