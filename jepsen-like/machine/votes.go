package machine

import (
	"bytes"
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"

	"go.etcd.io/bbolt"

	"github.com/keelmq/keelmq/internal/faultfs"
)

// bbolt writes raft.db itself, past the simulated disk. So its power losses are staged on a dead node's file:
// bbolt makes a real transaction in a copy, and only some of the sectors that this changed reach the original.

func (m Machine) votes() string   { return filepath.Join(string(m), "raft.db") }
func (m Machine) scratch() string { return string(m) + ".scratch" }

// TearVote leaves the raft.db of a dead node as a power loss in the middle of one more transaction may.
func (m Machine) TearVote(rng *rand.Rand) error {
	before, err := os.ReadFile(m.votes())
	metaEnd := 2 * os.Getpagesize()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if len(before) <= metaEnd {
		return nil // the node had not got so far
	}
	after, err := m.afterBolt(before, func(db *bbolt.DB) error { return db.Update(rewriteValues) })
	if err != nil {
		return err
	}
	// bbolt syncs the pages of a transaction before it writes one of the two meta pages, which come first.
	torn := append(before, make([]byte, len(after)-len(before))...)
	switch rng.IntN(3) {
	case 0:
		copySomeSectors(torn[metaEnd:], after[metaEnd:], rng)
	case 1:
		copy(torn[metaEnd:], after[metaEnd:])
		copySomeSectors(torn[:metaEnd], after[:metaEnd], rng)
	default: // not even a sector is written whole
		copy(torn[metaEnd:], after[metaEnd:])
		for i := range metaEnd {
			if rng.IntN(2) == 0 {
				torn[i] = after[i]
			}
		}
	}
	return os.WriteFile(m.votes(), torn, 0o600)
}

// TearFirstVotes gives a node that has no folder what a power loss may leave of a new raft.db.
func (m Machine) TearFirstVotes(rng *rand.Rand) error {
	whole, err := m.afterBolt(nil, func(*bbolt.DB) error { return nil })
	if err = errors.Join(err, os.MkdirAll(string(m), 0o700)); err != nil {
		return err
	}
	torn := make([]byte, rng.IntN(len(whole)/faultfs.BlockSize+1)*faultfs.BlockSize)
	copySomeSectors(torn, whole, rng)
	return os.WriteFile(m.votes(), torn, 0o600)
}

// afterBolt returns what a database file holds after use.
func (m Machine) afterBolt(content []byte, use func(*bbolt.DB) error) ([]byte, error) {
	defer os.Remove(m.scratch())
	if err := os.WriteFile(m.scratch(), content, 0o600); err != nil {
		return nil, err
	}
	db, err := bbolt.Open(m.scratch(), 0o600, &bbolt.Options{NoSync: true})
	if err != nil {
		return nil, err
	}
	if err := errors.Join(use(db), db.Close()); err != nil {
		return nil, err
	}
	return os.ReadFile(m.scratch())
}

// rewriteValues dirties the pages that a vote would, and changes nothing that the node has promised.
func rewriteValues(tx *bbolt.Tx) error {
	return tx.ForEach(func(_ []byte, bucket *bbolt.Bucket) error {
		key, value := bucket.Cursor().First()
		if key == nil {
			return nil
		}
		return bucket.Put(bytes.Clone(key), bytes.Clone(value))
	})
}

func copySomeSectors(to, from []byte, rng *rand.Rand) {
	for sector := range slices.Chunk(to, faultfs.SectorSize) {
		if rng.IntN(2) == 0 {
			copy(sector, from)
		}
		from = from[len(sector):]
	}
}
