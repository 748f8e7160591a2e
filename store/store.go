package store

import (
	"errors"
	"sort"
	"sync"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"
)

// Segment says where a segment starts.
type Segment struct {
	// First is the index of its first entry, and the name of its files.
	First    uint64
	Position int64
}

type segment struct {
	Segment
	// bounds[i] and bounds[i+1] enclose the frame of entry First+i in the file.
	// It is nil once the segment is sealed: its index has them then.
	bounds []uint32
	// pruned says that the checkpoint after it is no longer kept.
	pruned bool
}

// Store is one data folder's log, indexes and checkpoints.
type Store struct {
	fs      FS
	dir     string
	pages   *lru.Cache[pageKey, []byte]
	handles handles
	blocks  blockCache
	sizes   sync.Map // of FileSize, by LogFile

	mu       sync.RWMutex
	segments []segment
	anchor   Entry // the entry before the first retained one; zero if there is none
	last     Entry
	tail     tail

	// syncMu is held to sync the active file, and to replace it.
	syncMu sync.Mutex
	active File
	// uncached is a second handle of the active file.
	uncached File
	padding  padding
	synced   atomic.Uint64

	marker markerFile

	// writeMu is held to write entries, new or repaired.
	writeMu  sync.Mutex
	suspects suspects
	// tolerate, if not nil, may accept an entry of a segment that fails its checksum.
	tolerate func(Segment, *Entry) bool

	failure           atomic.Pointer[error]
	started, finished atomic.Uint64
}

// change runs a step that alters the disk, unless an earlier one has failed.
func (s *Store) change(step func() error) error {
	if err := s.Err(); err != nil {
		return err
	}
	s.started.Add(1)
	defer s.finished.Add(1)
	err := step()
	if err != nil {
		s.failure.CompareAndSwap(nil, &err)
	}
	return err
}

// Err returns the failure that has ended all writing, if there was one.
func (s *Store) Err() error {
	if err := s.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// Activity returns how many disk changes have finished, and whether any is
// under way. A count that stands still while busy means a hung disk.
func (s *Store) Activity() (finished uint64, busy bool) {
	finished = s.finished.Load()
	return finished, s.started.Load() > finished
}

// Free returns the space left on the disk.
func (s *Store) Free() (int64, error) { return s.fs.Free(s.dir) }

// First returns the index at which the retained segments start. The entry
// before it, if any, can be read too.
func (s *Store) First() uint64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.anchor.Index + 1
}

// Last returns the newest entry, or a zero Entry if the log is empty.
func (s *Store) Last() Entry {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.last
}

// Synced returns the index up to which the log is durable.
func (s *Store) Synced() uint64 { return s.synced.Load() }

// Close releases the files without writing anything.
func (s *Store) Close() error {
	closed := errors.New("the store is closed")
	s.failure.CompareAndSwap(nil, &closed)
	s.handles.closeAll()
	s.syncMu.Lock()
	defer s.syncMu.Unlock()
	return errors.Join(s.closeActive(), s.marker.close())
}

// segmentOf returns the place in s.segments of the segment that holds an entry,
// or -1. The caller holds s.mu.
func (s *Store) segmentOf(index uint64) int {
	return sort.Search(len(s.segments), func(i int) bool { return s.segments[i].First > index }) - 1
}
