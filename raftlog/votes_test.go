package raftlog

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/store"
)

func vote(t *testing.T, v *votes, term uint64, candidate string) {
	require.NoError(t, v.SetUint64([]byte(keyTerm), term))
	require.NoError(t, v.SetUint64([]byte(keyVoteTerm), term))
	require.NoError(t, v.Set([]byte(keyCandidate), []byte(candidate)))
}

func newVotes(t *testing.T) (v *votes, dir string) {
	dir = t.TempDir()
	require.NoError(t, createVotes(dir))
	v, err := openVotes(dir)
	require.NoError(t, err)
	return v, dir
}

func TestAnyDamageToTheVotesIsHarmlessOrRefused(t *testing.T) {
	t.Parallel()
	v, dir := newVotes(t)
	vote(t, v, 2, "n1")
	vote(t, v, 3, "n2")
	want, path := v.current(), filepath.Join(dir, votesName)
	require.NoError(t, v.file.Close())
	whole, err := os.ReadFile(path)
	require.NoError(t, err)
	layout, err := parseBolt(whole)
	require.NoError(t, err)

	// judge gives bbolt one in every so many of the files that pass, since that takes fsyncs.
	harmless, refused := 0, 0
	judge := func(data []byte, every int) {
		f, err := parseBolt(data)
		var got promises
		if err == nil {
			got, _, err = decodePromises(f)
		}
		if err != nil {
			refused++
			return
		}
		require.Equal(t, want, got)
		harmless++
		if harmless%every == 0 {
			require.NoError(t, os.WriteFile(path, data, 0o600))
			v, err := openVotes(dir)
			require.NoError(t, err)
			vote(t, v, 4, "n0")
			require.NoError(t, v.file.Close())
			require.NoError(t, CheckVotes(dir, 4))
		}
	}
	for page := 0; page < layout.size; page += layout.pageSize {
		for bit := range 8 * 256 { // the rest of a page is unused
			whole[page+bit/8] ^= 1 << (bit % 8)
			judge(whole, 251)
			whole[page+bit/8] ^= 1 << (bit % 8)
		}
	}
	for size := 0; size < len(whole); size += 511 {
		judge(whole[:size], 16)
	}
	require.NotZero(t, harmless)
	require.NotZero(t, refused)
}

func TestNodeRefusesDamagedVotes(t *testing.T) {
	c := startCluster(t, 1, nil)
	m := c.nodes[0]
	m.stop()
	path := filepath.Join(m.dir, votesName)
	for _, size := range []int64{9000, 100, 0} {
		require.NoError(t, os.Truncate(path, size))
		_, err := m.open()
		require.ErrorContains(t, err, "raft.db is damaged")
		require.ErrorAs(t, CheckVotes(m.dir, 0), new(*store.DamageError))
	}
}

func TestVotesOfFormat1AreMigrated(t *testing.T) {
	t.Parallel()
	write := func(term uint64) string {
		dir := t.TempDir()
		db, err := raftboltdb.NewBoltStore(filepath.Join(dir, votesName))
		require.NoError(t, err)
		require.NoError(t, db.SetUint64([]byte("CurrentTerm"), term))
		require.NoError(t, db.Set([]byte("Vote"), append(be.AppendUint64(nil, 3), "n2"...)))
		require.NoError(t, db.Close())
		return dir
	}
	dir := write(3)
	v, err := openVotes(dir)
	require.NoError(t, err)
	require.NoError(t, v.file.Close())
	_, got, old, err := readVotes(dir)
	require.NoError(t, err)
	require.False(t, old)
	require.Equal(t, promises{term: 3, voteTerm: 3, candidate: []byte("n2")}, got)

	_, err = openVotes(write(3 | 1<<62))
	require.ErrorContains(t, err, "impossible term")
}

func TestVotingTakesNoSpace(t *testing.T) {
	t.Parallel()
	v, dir := newVotes(t)
	defer v.file.Close()
	var before, after syscall.Stat_t
	require.NoError(t, syscall.Stat(filepath.Join(dir, votesName), &before))
	for term := range uint64(20) {
		vote(t, v, term+1, string(make([]byte, 1+60*term))) // the long ones get a page of their own
		require.NoError(t, CheckVotes(dir, term+1))
	}
	require.NoError(t, syscall.Stat(filepath.Join(dir, votesName), &after))
	require.Equal(t, before.Size, after.Size)
	require.LessOrEqual(t, after.Blocks, before.Blocks)
}
