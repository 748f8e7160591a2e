package history

import (
	"bytes"
	"encoding/json"
	"errors"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

// Recorder builds a History from many goroutines.
type Recorder struct {
	Settings
	start time.Time

	mu      sync.Mutex
	history History
}

// NewRecorder starts the run's clock.
func NewRecorder(settings Settings) *Recorder {
	return &Recorder{Settings: settings, start: time.Now(), history: History{Settings: settings}}
}

// Now returns the time since the start.
func (r *Recorder) Now() time.Duration { return time.Since(r.start) }

// Finish records an operation that ends now.
func (r *Recorder) Finish(op Op) {
	r.With(func(h *History) {
		op.End = r.Now()
		h.Ops = append(h.Ops, op)
	})
}

// With gives use the history, which it may change, under the lock.
func (r *Recorder) With(use func(*History)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	use(&r.history)
}

// History returns the result, once nothing records any more.
func (r *Recorder) History() *History { return &r.history }

// AnySince reports whether an operation that began at or after t matches.
func (h *History) AnySince(t time.Duration, match func(*Op) bool) bool {
	for i := len(h.Ops) - 1; i >= 0 && h.Ops[i].End >= t; i-- {
		if h.Ops[i].Start >= t && match(&h.Ops[i]) {
			return true
		}
	}
	return false
}

// Of yields the operations of the given kinds.
func (h *History) Of(kinds ...Kind) iter.Seq[*Op] {
	return func(yield func(*Op) bool) {
		for i := range h.Ops {
			if slices.Contains(kinds, h.Ops[i].Kind) && !yield(&h.Ops[i]) {
				return
			}
		}
	}
}

// Save writes the operations to history.jsonl, one a line, and the rest to events.json.
func (h *History) Save(dir string) error {
	var lines bytes.Buffer
	encoder := json.NewEncoder(&lines)
	for _, op := range h.Ops {
		if err := encoder.Encode(op); err != nil {
			return err
		}
	}
	events, err := json.MarshalIndent(h, "", " ")
	return errors.Join(err,
		os.WriteFile(filepath.Join(dir, "history.jsonl"), lines.Bytes(), 0o644),
		os.WriteFile(filepath.Join(dir, "events.json"), events, 0o644))
}
