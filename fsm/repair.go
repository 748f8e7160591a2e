package fsm

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/store"
)

// Rebuild writes a sealed segment's index, and the checkpoint after it, anew. It replays
// the log from the last checkpoint that is kept before the segment.
func (r *Replica) Rebuild(first, last uint64) error {
	state, start := newState(), r.log.SpanStart(first)
	if start > 1 {
		before, _, err := r.log.Checkpoint(start)
		if err != nil {
			return err
		}
		if state, err = decodeState(before.State); err != nil {
			return err
		}
	}
	for _, next := range r.log.Sealed() {
		if next.First <= start || next.First > first {
			continue
		}
		if _, _, _, err := r.replaySegment(state, next.First-1); err != nil {
			return err
		}
	}
	if state.Open.First != first {
		return store.ErrNotFound // retention has just taken it
	}
	index, ends, final, err := r.replaySegment(state, last)
	if err != nil {
		return err
	}
	return r.log.Rewrite(state.completed(index), ends, state.checkpoint(&final, r.tablesSize.Load()))
}

// replaySegment applies a state's open segment, which ends with the entry last, and ends it.
// ends is the position after each entry.
func (r *Replica) replaySegment(state *replicaState, last uint64) (index *store.OpenIndex, ends []int64, final store.Entry, err error) {
	index = store.NewOpenIndex(state.Open.stored())
	err = r.log.Scan(index.Segment, last, func(e *store.Entry) error {
		final, ends = *e, append(ends, e.End())
		a := applier{replicaState: state, index: index}
		return a.apply(e)
	})
	state.endSegment(&final)
	return index, ends, final, err
}

// onlyBodiesDamaged reports whether an entry that fails its checksum has a damaged
// message body, and nothing else wrong that its commands' own checksums can show.
func onlyBodiesDamaged(e *store.Entry) (found bool) {
	if e.Kind != EntryCommands || len(e.Data) < EntryHeaderSize {
		return false
	}
	for rest := e.Data[EntryHeaderSize:]; len(rest) > 0; {
		f, after, ok := nextFrame(rest)
		if rest = after; !ok {
			return false
		}
		if f.whole() {
			continue
		}
		var record message.Record
		if _, err := record.Decode(f.payload()); err != nil || !f.kind().hasRecord() || message.Checksum(record.Body) == message.BodyChecksum(f.payload()) {
			return false
		}
		found = true
	}
	return found
}

// Loss is a range of a queue in which messages cannot be read.
type Loss struct {
	Topic       string
	Queue       int32
	First, Last int64
}

func (l Loss) String() string {
	return fmt.Sprintf("topic %s queue %d offsets %d to %d", l.Topic, l.Queue, l.First, l.Last)
}

// Losses reads every message of the segment that starts at first, and returns
// for each queue the range of those that are damaged.
func (r *Replica) Losses(first uint64) (losses []Loss, err error) {
	var seg Segment
	queues := map[uint32]Loss{}
	runs := map[uint32]store.Run{}
	for name, topic := range r.snapshot().Topics {
		for id, q := range topic.Queues {
			queues[q.ID] = Loss{Topic: name, Queue: int32(id), First: -1}
		}
	}
	r.mu.RLock()
	for index := range r.inMemory {
		if index.Segment.First == first {
			for id, run := range index.Runs {
				runs[id] = *run
			}
		}
	}
	if i := slices.IndexFunc(r.state.Sealed, func(s Segment) bool { return s.First == first }); i >= 0 {
		seg = r.state.Sealed[i]
	}
	r.mu.RUnlock()

	records := r.Records()
	for id, loss := range queues {
		run := runs[id]
		if len(runs) == 0 && seg.First != 0 {
			if run, err = r.log.Run(seg.stored(), id); err != nil {
				return nil, err
			}
		}
		for i, slot := range run.Slots {
			if _, err := records.at(Location{Position: slot.Position, Size: slot.Size}); err != nil && !errors.Is(err, store.ErrNotFound) {
				if loss.Last = run.First + int64(i); loss.First < 0 {
					loss.First = loss.Last
				}
			}
		}
		if loss.First >= 0 {
			losses = append(losses, loss)
		}
	}
	slices.SortFunc(losses, func(a, b Loss) int { return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Queue, b.Queue)) })
	return losses, nil
}
