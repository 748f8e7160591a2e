package fsm

import "slices"

// Every segment ends with a checkpoint, but most are needed only until the next ones
// exist. The segments from one checkpoint that is kept to the next are a span. The log
// can start only at a checkpoint, so retention drops whole spans.

// PruneCheckpoints deletes the checkpoints after some sealed segments, which joins each
// of them to the span that follows. It never deletes the newest checkpoint.
type PruneCheckpoints struct {
	// After has the first index of each of those segments, in ascending order.
	After []uint64 `json:"after"`
}

func (PruneCheckpoints) kind() kind { return kindPruneCheckpoints }

func (c PruneCheckpoints) apply(a *applier) Outcome {
	outcome := Unchanged
	for i := range len(a.Sealed) - 1 {
		seg := &a.Sealed[i]
		if _, listed := slices.BinarySearch(c.After, seg.First); listed && !seg.Pruned {
			seg.Pruned, a.freedFiles, outcome = true, true, Done
		}
	}
	return outcome
}

// prunedCheckpoints returns the checkpoints that the log no longer has, each as the
// index that follows it, in ascending order.
func (s *replicaState) prunedCheckpoints() (firsts []uint64) {
	for i, seg := range s.Sealed {
		if seg.Pruned {
			firsts = append(firsts, s.SegmentAfter(i).First)
		}
	}
	return firsts
}

// largestCarry returns the most bytes that pending records take in one span.
func (s *replicaState) largestCarry() (largest int64) {
	var inSpan int64
	next := 0 // the first sealed segment that does not lie before the share
	for _, share := range s.Pending.shares {
		for ; next < len(s.Sealed) && s.Sealed[next].Position < share.segment; next++ {
			if !s.Sealed[next].Pruned {
				inSpan = 0
			}
		}
		inSpan += share.bytes
		largest = max(largest, inSpan)
	}
	return largest
}
