package fsm

import (
	"cmp"
	"slices"

	"github.com/keelmq/keelmq/store"
)

// Span is the sealed segments from one checkpoint that is kept to the next.
type Span struct {
	// First and Last are its segments at either end, and Next follows it.
	First, Last, Next Segment
	// Begun and Ended are the serving times of its first and its last message, and Newest
	// is the latest wall time. They are zero if it has no message.
	Begun, Ended, Newest int64
	// CheckpointBytes is the size of the checkpoint after it, or zero until that is written.
	CheckpointBytes int64
}

// Bytes returns the size of its segments.
func (s Span) Bytes() int64 { return s.Next.Position - s.First.Position }

// Join returns the span that s and the one after it make without the checkpoint between them.
func (s Span) Join(next Span) Span {
	next.First, next.Begun = cmp.Or(s.First, next.First), cmp.Or(s.Begun, next.Begun)
	next.Ended, next.Newest = max(s.Ended, next.Ended), max(s.Newest, next.Newest)
	return next
}

// Layout is what the retained log consists of.
type Layout struct {
	// Spans is oldest first.
	Spans []Span
	Open  Segment
	// End is the position at which the log ends.
	End int64
	// FileBytes is the size of all its segments, indexes and checkpoints. OldestBytes is the
	// part that the oldest sealed segment, its index and the checkpoint before it take.
	FileBytes, OldestBytes int64
	// ServingTime is in ms, and PendingBytes is the size of the pending records and of the copies of messages in flight.
	ServingTime, PendingBytes int64
	// PendingRowBytes estimates what the pending records take in each checkpoint.
	PendingRowBytes int64
}

// Layout describes the log as the state lists it, so files that are about to be deleted do not count.
func (r *Replica) Layout() Layout {
	r.mu.RLock()
	state := replicaState{Sealed: slices.Clone(r.state.Sealed), Open: r.state.Open}
	layout := Layout{Open: state.Open, ServingTime: r.state.ServingTime, PendingBytes: r.state.Pending.Bytes() + r.state.Pop.KeptBytes}
	layout.PendingRowBytes = int64(r.state.Pending.encodedSize())
	written := len(state.Sealed) - len(r.sealing)
	r.mu.RUnlock()

	oldest := state.SegmentAfter(-1)
	last := r.log.Last()
	layout.End = last.End()
	layout.FileBytes = layout.End - oldest.Position
	if oldest.First > 1 && written >= 0 {
		layout.OldestBytes = r.log.FileSize(store.LogFile{Kind: store.KindCheckpoint, First: oldest.First})
		layout.FileBytes += layout.OldestBytes
	}
	var span Span
	for i, seg := range state.Sealed {
		span = span.Join(Span{First: seg, Last: seg, Next: state.SegmentAfter(i), Begun: seg.Begun, Ended: seg.Ended, Newest: seg.Newest})
		var indexBytes int64
		if i < written {
			indexBytes = r.log.FileSize(store.LogFile{Kind: store.KindIndex, First: seg.First})
		}
		if i < written && !seg.Pruned {
			span.CheckpointBytes = r.log.FileSize(store.LogFile{Kind: store.KindCheckpoint, First: span.Next.First})
		}
		layout.FileBytes += indexBytes + span.CheckpointBytes
		if i == 0 {
			layout.OldestBytes += span.Bytes() + indexBytes
		}
		if !seg.Pruned {
			layout.Spans, span = append(layout.Spans, span), Span{}
		}
	}
	return layout
}

// MessagesDroppedBy counts the messages that a plan would take out of their queues.
func (r *Replica) MessagesDroppedBy(plan Retain) (count int64) {
	for _, topic := range r.snapshot().Topics {
		for _, q := range topic.Queues {
			count += max(plan.Minimums[q.ID]-q.Min, 0)
		}
	}
	return count
}
