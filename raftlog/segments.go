package raftlog

import (
	"sync/atomic"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/admission"
	"github.com/keelmq/keelmq/internal/disk"
	"github.com/keelmq/keelmq/internal/memory"
)

const (
	// entryOverhead is what the store adds to an entry.
	entryOverhead = 32
	// logPerCheckpoint keeps the writing of checkpoints to a quarter of the log's: a segment grows beyond
	// the configured size while the state is large.
	logPerCheckpoint = 4
	// maxStretched bounds that, because offsets within a segment have 32 bits.
	maxStretched = 2 << 30
)

// segmenter decides which entries start a segment. All but size is under the leadership's lock.
type segmenter struct {
	// size is where a segment ends.
	size     atomic.Int64
	maxIndex int64
	// used estimates the open segment's size. It is unknown until the leadership is active.
	used  int64
	asked bool
	// starting is set while the entry that started the segment is not applied, and the
	// replica's open index is still that of the one before.
	starting bool
}

func (s *segmenter) resize(configured int64, owed fsm.Liabilities) {
	s.size.Store(max(configured, min(logPerCheckpoint*owed.Checkpoint, maxStretched)))
}

// indexLimit is the memory of its index at which a segment ends early.
func indexLimit() int64 { return admission.PlanFor(memory.Limit()).Index }

// next reports whether an entry of this size starts a segment, and counts it. full is the replica's SegmentIsFull.
func (s *segmenter) next(size int64, full bool) (starts bool) {
	size += entryOverhead
	starts = s.asked || s.used > 0 && (s.used+size > s.size.Load() || !s.starting && full)
	if starts {
		s.used, s.asked, s.starting = 0, false, true
	}
	s.used += size
	return starts
}

// Roll makes the next entry start a segment, so that retention can take the open one.
func (l *Leadership) Roll() error {
	if err := l.CheckRoom(disk.SealSize(l.group.replica.Liabilities(), l.group.log.Last())); err != nil {
		return err
	}
	l.mu.Lock()
	l.segments.asked = true
	l.mu.Unlock()
	return l.LogServingTime()
}
