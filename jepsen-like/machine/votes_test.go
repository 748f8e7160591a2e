package machine

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"github.com/stretchr/testify/require"
)

func TestATornVoteChangesTheFileAndNotWhatWasStored(t *testing.T) {
	m := Machine(filepath.Join(t.TempDir(), "n0"))
	require.NoError(t, os.Mkdir(string(m), 0o700))
	db, err := raftboltdb.NewBoltStore(m.votes())
	require.NoError(t, err)
	require.NoError(t, db.SetUint64([]byte("term"), 7))
	require.NoError(t, db.Close())
	whole, err := os.ReadFile(m.votes())
	require.NoError(t, err)

	outcomes := map[string]bool{}
	for seed := range uint64(12) {
		require.NoError(t, os.WriteFile(m.votes(), whole, 0o600))
		require.NoError(t, m.TearVote(rand.New(rand.NewPCG(seed, 0))))
		torn, err := os.ReadFile(m.votes())
		require.NoError(t, err)
		outcomes[string(torn)] = true

		db, err := raftboltdb.New(raftboltdb.Options{Path: m.votes(), NoSync: true})
		require.NoError(t, err)
		term, err := db.GetUint64([]byte("term"))
		require.NoError(t, err)
		require.EqualValues(t, 7, term)
		require.NoError(t, db.Close())
	}
	require.Greater(t, len(outcomes), 2, "none, some and all of the transaction")
}
