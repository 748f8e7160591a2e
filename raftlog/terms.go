package raftlog

import (
	"slices"
	"sync"

	"github.com/keelmq/keelmq/store"
)

const (
	termsName = "terms"
	maxTerms  = 100
)

// termStarts is an early committed entry of each of the latest terms. It outlives
// retention, and goes with a checkpoint, which alone says nothing about the history
// before it: see checkSnapshot.
type termStarts struct {
	mu      sync.Mutex
	entries []store.Reach
}

func (ts *termStarts) all() []store.Reach {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	return slices.Clone(ts.entries)
}

// note is told of each entry that the library applies.
func (ts *termStarts) note(log *store.Store, entry store.Reach) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if n := len(ts.entries); n > 0 && ts.entries[n-1].Term >= entry.Term {
		return
	}
	// The library keeps back the no-op with which a term starts.
	if before, err := log.Entry(entry.Index - 1); err == nil && before.Term == entry.Term {
		entry = before.Reach()
	}
	ts.entries = append(ts.entries[max(len(ts.entries)+1-maxTerms, 0):], entry)
}
