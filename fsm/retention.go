package fsm

import (
	"errors"
	"fmt"
	"slices"

	"github.com/keelmq/keelmq/store"
)

// Retain drops the oldest sealed segments. It changes nothing while a pending
// record lies in one of them, or if the checkpoint after them is pruned.
type Retain struct {
	// Through is the first index of the newest segment to drop.
	Through uint64 `json:"through"`
	// Minimums is, by queue ID, each queue's first offset after that segment.
	// The leader reads them from its index, since Commit may read no file.
	Minimums map[uint32]int64 `json:"minimums"`
	// AtBase says that the log already starts after that segment, so it has the checkpoint, pruned or not.
	AtBase bool `json:"atBase,omitempty"`
}

func (Retain) kind() kind { return kindRetain }

func (c Retain) apply(a *applier) Outcome {
	last := slices.IndexFunc(a.Sealed, func(s Segment) bool { return s.First == c.Through })
	if last < 0 || a.Sealed[last].Pruned && !c.AtBase {
		return Unchanged
	}
	if a.Pending.pins(a.SegmentAfter(last).Position) {
		return Unchanged
	}
	a.Sealed, a.freedFiles = slices.Delete(a.Sealed, 0, last+1), true
	a.raiseMinimums(c.Minimums)
	return Done
}

func (a *applier) raiseMinimums(byQueueID map[uint32]int64) {
	for name, topic := range a.Topics {
		for id, q := range topic.Queues {
			if minimum := byQueueID[q.ID]; minimum > q.Min {
				a.topic(name).Queues[id].Min = minimum
			}
		}
	}
}

// SegmentAfter returns the segment that follows s.Sealed[i]. For -1 that is the
// oldest retained one.
func (s *replicaState) SegmentAfter(i int) Segment {
	if i+1 < len(s.Sealed) {
		return s.Sealed[i+1]
	}
	return s.Open
}

// ErrNoBase means that the log cannot start after a segment: the checkpoint there is beyond repair.
var ErrNoBase = errors.New("the log cannot start at a damaged checkpoint")

// PlanRetain returns the command that drops the segments up to and including seg. It
// returns store.ErrNotFound if seg's index is not on disk yet, and ErrNoBase if the
// checkpoint after it cannot be read, since that could never be rebuilt afterwards.
func (r *Replica) PlanRetain(seg Segment) (Retain, error) {
	s := r.snapshot()
	at := slices.IndexFunc(s.Sealed, func(sealed Segment) bool { return sealed.First == seg.First })
	if at < 0 || !slices.Contains(r.log.Sealed(), seg.stored()) {
		return Retain{}, store.ErrNotFound
	}
	if s.Sealed[at].Pruned {
		return Retain{}, ErrNoBase
	}
	base, err := whole(r, func() (*store.Checkpoint, error) {
		checkpoint, _, err := r.log.Checkpoint(s.SegmentAfter(at).First)
		return checkpoint, err
	})
	if _, damaged := errors.AsType[*store.DamageError](err); damaged {
		return Retain{}, fmt.Errorf("%w: %w", ErrNoBase, err)
	}
	if err != nil {
		return Retain{}, err
	}
	minimums, err := r.queueEnds(seg, base)
	if err != nil {
		return Retain{}, err
	}
	// Commit is spared the queues that do not change.
	for _, topic := range s.Topics {
		for _, q := range topic.Queues {
			if minimums[q.ID] <= q.Min {
				delete(minimums, q.ID)
			}
		}
	}
	return Retain{Through: seg.First, Minimums: minimums}, nil
}

// queueEnds returns where each queue ends in a segment. If its index is damaged, the
// checkpoint after it tells the same, but takes longer to decode.
func (r *Replica) queueEnds(seg Segment, after *store.Checkpoint) (map[uint32]int64, error) {
	ends, err := r.log.QueueEnds(seg.stored())
	if _, damaged := errors.AsType[*store.DamageError](err); !damaged {
		return ends, err
	}
	s, err := decodeState(after.State)
	if err != nil {
		return nil, err
	}
	return s.queueEnds(), nil
}

// queueEnds returns each queue's Max, by its ID.
func (s *replicaState) queueEnds() map[uint32]int64 {
	ends := make(map[uint32]int64, s.Queues)
	for _, topic := range s.Topics {
		for _, q := range topic.Queues {
			ends[q.ID] = q.Max
		}
	}
	return ends
}

// DropBefore deletes the files before the leader's base, ahead of the Retain that made
// it the base: a replica whose disk is full could never append that command.
// It does not queue behind the sealing, which may itself be waiting for that room.
func (r *Replica) DropBefore(base uint64) error {
	r.mu.RLock()
	for index := range r.inMemory {
		base = min(base, index.Segment.First) // the checkpoint after it is not on disk
	}
	r.mu.RUnlock()
	r.dropMu.Lock()
	defer r.dropMu.Unlock()
	return r.log.DropBefore(base)
}

// deleteUnlisted has the files deleted that the state no longer lists. It queues behind
// the sealing, so the checkpoints that take their place are on disk by then.
func (r *Replica) deleteUnlisted() {
	first, pruned, index := r.state.SegmentAfter(-1).First, r.state.prunedCheckpoints(), r.state.Index
	r.background.add(func() error {
		r.dropMu.Lock()
		defer r.dropMu.Unlock()
		if err := r.log.DropBefore(first); err != nil {
			return err
		}
		return r.log.Prune(pruned, index)
	})
}
