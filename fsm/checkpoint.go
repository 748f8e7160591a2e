package fsm

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/keelmq/keelmq/store"
)

// seal ends the open segment at the last entry applied, and has its index and
// checkpoint written in the background.
func (r *Replica) seal() {
	r.mu.Lock()
	state, index := r.state, r.open
	state.endSegment(index, &r.applied)
	r.open, r.sealing = store.NewOpenIndex(state.Open.stored()), append(r.sealing, index)
	pending := state.Pending.clone()
	r.mu.Unlock()

	// Only this goroutine changes the state, so reading it needs no lock.
	checkpoint := state.checkpoint(&r.applied)
	r.noteCheckpoint(checkpoint)
	r.background.add(func() error {
		checkpoint.State = pending.append(checkpoint.State)
		if err := r.log.Seal(index, checkpoint); err != nil {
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

// endSegment completes the open segment's index, and opens the segment after last.
func (s *State) endSegment(index *store.OpenIndex, last *store.Entry) {
	for _, topic := range s.Topics {
		for _, q := range topic.Queues {
			if q.run == nil {
				index.Runs[q.ID] = &store.Run{First: q.Max}
			}
			q.run = nil
		}
	}
	s.Sealed = append(s.Sealed, s.Open)
	s.Open = Segment{First: last.Index + 1, Position: last.End()}
}

// checkpoint returns all of a checkpoint but the pending records, which follow its State.
func (s *State) checkpoint(last *store.Entry) *store.Checkpoint {
	line := roomyCopy{spare: s.Pending.encodedSize()}
	if err := json.NewEncoder(&line).Encode(s); err != nil {
		panic(err) // it is plain data
	}
	c := &store.Checkpoint{Last: *last, State: line.b}
	for _, seg := range s.Sealed {
		c.Segments = append(c.Segments, seg.stored())
	}
	return c
}

// roomyCopy keeps what is written to it with spare room at the end, which saves copying it again.
type roomyCopy struct {
	b     []byte
	spare int
}

func (c *roomyCopy) Write(b []byte) (int, error) {
	c.b = append(slices.Grow(c.b, len(b)+c.spare), b...)
	return len(b), nil
}

// decodeState reads a line of JSON and then the pending records.
func decodeState(b []byte) (*State, error) {
	line, rest, _ := bytes.Cut(b, []byte{'\n'})
	state := newState()
	if err := errors.Join(json.Unmarshal(line, state), state.Pending.decode(rest)); err != nil {
		return nil, fmt.Errorf("decoding a checkpoint: %w", err)
	}
	return state, nil
}

// Base returns the checkpoint file at the start of the retained log, which is
// where a replica that is too far behind starts from, and its state. It returns
// store.ErrNotFound while the log is whole.
func (r *Replica) Base() (file []byte, state *State, err error) {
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
	defer r.commitMu.Unlock()
	state := r.state.Pending.append(marshal(r.state))
	return r.state.Index, fmt.Sprintf("%x", sha256.Sum256(be.AppendUint32(state, r.applied.Sum())))
}
