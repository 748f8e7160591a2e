package raftlog

import (
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
)

// The keys that the library uses, and the one under which a vote is stored.
const (
	keyTerm      = "CurrentTerm"
	keyVoteTerm  = "LastVoteTerm"
	keyCandidate = "LastVoteCand"
	keyVote      = "Vote"
)

// votes is the raft.StableStore. The library writes a vote's term and candidate
// separately, and a crash between them would leave the last candidate with a
// vote that nobody checked; here they are one write.
type votes struct {
	db   *raftboltdb.BoltStore
	fail func(error)

	mu       sync.Mutex
	term     uint64
	voted    time.Time
	vote     []byte // term, then candidate
	nextVote uint64
}

func openVotes(dir string) (*votes, error) {
	path := filepath.Join(dir, votesName)
	db, err := raftboltdb.NewBoltStore(path)
	if err != nil {
		return nil, fmt.Errorf("opening %s: %w", path, err)
	}
	v := &votes{db: db, fail: func(error) {}}
	term, termErr := db.GetUint64([]byte(keyTerm))
	vote, voteErr := db.Get([]byte(keyVote))
	for _, err := range []error{termErr, voteErr} {
		if err != nil && !errors.Is(err, raftboltdb.ErrKeyNotFound) {
			return nil, errors.Join(fmt.Errorf("reading %s: %w", path, err), db.Close())
		}
	}
	v.term, v.vote = term, vote
	return v, nil
}

// votedWithin reports whether this node has lately voted in the current term.
func (v *votes) votedWithin(d time.Duration) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.nextVote == v.term && time.Since(v.voted) < d
}

func (v *votes) SetUint64(key []byte, value uint64) error {
	v.mu.Lock()
	if string(key) == keyVoteTerm {
		defer v.mu.Unlock()
		v.nextVote, v.voted = value, time.Now()
		return nil
	}
	unchanged := value == v.term
	v.term = value
	v.mu.Unlock()
	if unchanged {
		return nil
	}
	return v.check(v.db.SetUint64(key, value))
}

func (v *votes) Set(key, candidate []byte) error {
	if string(key) != keyCandidate {
		return fmt.Errorf("unexpected key %q", key)
	}
	v.mu.Lock()
	vote := append(be.AppendUint64(nil, v.nextVote), candidate...)
	v.vote = vote
	v.mu.Unlock()
	return v.check(v.db.Set([]byte(keyVote), vote))
}

func (v *votes) GetUint64(key []byte) (uint64, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	switch {
	case string(key) == keyTerm:
		return v.term, nil
	case len(v.vote) < 8:
		return 0, nil
	}
	return be.Uint64(v.vote), nil
}

func (v *votes) Get([]byte) ([]byte, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if len(v.vote) < 8 {
		return nil, nil
	}
	return v.vote[8:], nil
}

func (v *votes) check(err error) error {
	if err != nil {
		v.fail(fmt.Errorf("writing %s: %w", votesName, err))
	}
	return err
}
