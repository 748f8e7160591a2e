package fsm

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/keelmq/keelmq/store"
)

// seal ends the open segment at the last entry applied. Its index and its checkpoint
// are encoded and written in the background, from a snapshot.
func (r *Replica) seal() {
	r.mu.Lock()
	index, last := r.open, r.applied
	r.state.endSegment(&last)
	r.open, r.sealing = store.NewOpenIndex(r.state.Open.stored()), append(r.sealing, index)
	frozen := r.state.freeze()
	r.pendingCommands.Store(0)
	r.mu.Unlock()

	r.background.addSeal(func() error {
		checkpoint := frozen.checkpoint(&last, r.tablesSize.Load())
		r.noteCheckpoint(checkpoint)
		if err := r.log.Seal(frozen.completed(index), checkpoint); err != nil {
			return err
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.sealing = slices.Clone(r.sealing[1:])
		return nil
	})
}

// noteCheckpoint keeps the size of a checkpoint's line of JSON, to estimate the next one.
func (r *Replica) noteCheckpoint(c *store.Checkpoint) {
	r.tablesSize.Store(int64(bytes.IndexByte(c.State, '\n')))
}

// endSegment opens the segment after last.
func (s *replicaState) endSegment(last *store.Entry) {
	s.Sealed = append(s.Sealed, s.Open)
	s.Open = Segment{First: last.Index + 1, Position: last.End()}
}

// completed returns the index of the segment that has just ended, with an empty run for
// each queue that got no message in it. The original may have readers, and is not changed.
func (s *replicaState) completed(index *store.OpenIndex) *store.OpenIndex {
	complete := *index
	complete.Runs = maps.Clone(index.Runs)
	for _, topic := range s.Topics {
		for _, q := range topic.Queues {
			if complete.Runs[q.ID] == nil {
				complete.Runs[q.ID] = &store.Run{First: q.Max}
			}
		}
	}
	return &complete
}

// checkpoint encodes the state after last. tablesSize estimates its line of JSON.
func (s *replicaState) checkpoint(last *store.Entry, tablesSize int64) *store.Checkpoint {
	room := make([]byte, 0, int(tablesSize+tablesSize/16)+s.Pending.encodedSize())
	c := &store.Checkpoint{Last: *last, State: s.Pending.append(append(s.appendTables(room), '\n'))}
	for _, seg := range s.Sealed {
		c.Segments = append(c.Segments, seg.stored())
	}
	return c
}

// decodeState reads a line of JSON and then the pending records.
func decodeState(b []byte) (*replicaState, error) {
	line, rest, _ := bytes.Cut(b, []byte{'\n'})
	state := newState()
	if err := errors.Join(json.Unmarshal(line, state), state.Pending.decode(rest)); err != nil {
		return nil, fmt.Errorf("decoding a checkpoint: %w", err)
	}
	for _, topic := range state.Topics {
		topic.shareWake()
	}
	return state, nil
}

// Base returns the checkpoint file at the start of the retained log, which is
// where a replica that is too far behind starts from, and its state. It returns
// store.ErrNotFound while the log is whole.
func (r *Replica) Base() (file []byte, state *replicaState, err error) {
	first := r.log.First()
	if first == 1 {
		return nil, nil, store.ErrNotFound
	}
	checkpoint, file, err := r.log.Checkpoint(first)
	if err != nil {
		return nil, nil, err
	}
	state, err = decodeState(checkpoint.State)
	return file, state, err
}

// Digest returns the index of the last entry applied, and a hash of the state
// and of the whole log up to it. Replicas at one index must agree on it.
func (r *Replica) Digest() (index uint64, digest string) {
	r.commitMu.Lock()
	state, logSum := r.snapshot(), r.applied.Sum()
	r.commitMu.Unlock()
	encoded := state.Pending.append(state.appendTables(nil))
	return state.Index, fmt.Sprintf("%x", sha256.Sum256(be.AppendUint32(encoded, logSum)))
}
