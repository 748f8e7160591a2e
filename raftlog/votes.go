package raftlog

import (
	"fmt"
	"sync"
	"time"

	"github.com/keelmq/keelmq/store"
)

// The keys that the library uses.
const (
	keyTerm      = "CurrentTerm"
	keyVoteTerm  = "LastVoteTerm"
	keyCandidate = "LastVoteCand"
)

// votes is the raft.StableStore. The library writes a vote's term and candidate
// separately, and a crash between them would leave the last candidate with a
// vote that nobody checked; here they are one write.
type votes struct {
	file *votesFile
	fail func(error)

	mu sync.Mutex
	promises
	voted    time.Time
	nextVote uint64
}

func openVotes(dir string) (*votes, error) {
	file, p, err := openVotesFile(dir)
	if err != nil {
		return nil, err
	}
	return &votes{file: file, fail: func(error) {}, promises: p}, nil
}

func (v *votes) current() promises {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.promises
}

// change makes a change durable. Only one goroutine at a time calls it.
func (v *votes) change(change func(*promises)) error {
	v.mu.Lock()
	change(&v.promises)
	changed := v.promises
	v.mu.Unlock()
	err := v.file.write(changed)
	if err != nil {
		v.fail(err)
	}
	return err
}

// noteReach records how far the log may have gone, unless it is known to have gone further.
func (v *votes) noteReach(reach store.Reach) error {
	p := v.current()
	reach.Term = min(reach.Term, p.term) // a higher one is itself rot
	if reach.Compare(p.reached) <= 0 {
		return nil
	}
	return v.change(func(p *promises) { p.reached = reach })
}

// votedWithin reports whether this node has lately voted in the current term.
func (v *votes) votedWithin(d time.Duration) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.nextVote == v.term && time.Since(v.voted) < d
}

func (v *votes) SetUint64(key []byte, value uint64) error {
	if string(key) == keyVoteTerm {
		v.mu.Lock()
		defer v.mu.Unlock()
		v.nextVote, v.voted = value, time.Now()
		return nil
	}
	if value == v.current().term {
		return nil
	}
	return v.change(func(p *promises) { p.term = value })
}

func (v *votes) Set(key, candidate []byte) error {
	if string(key) != keyCandidate {
		return fmt.Errorf("unexpected key %q", key)
	}
	return v.change(func(p *promises) { p.voteTerm, p.candidate = v.nextVote, candidate })
}

func (v *votes) GetUint64(key []byte) (uint64, error) {
	if string(key) == keyTerm {
		return v.current().term, nil
	}
	return v.current().voteTerm, nil
}

func (v *votes) Get([]byte) ([]byte, error) {
	if candidate := v.current().candidate; len(candidate) > 0 {
		return candidate, nil
	}
	return nil, nil
}
