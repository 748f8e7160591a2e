package fsm_test

import (
	"flag"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/store"
)

// TestMain fixes the seed. To explore, pass -rapid.seed=0 -rapid.checks=10000.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func open(t require.TestingT, fsys store.FS, dir string) *fsm.Replica {
	r, err := fsm.Open(fsm.Options{FS: fsys, Dir: dir})
	require.NoError(t, err)
	return r
}

func entryOf(index, term uint64, now int64, roll bool, commands fsm.Commands) store.Entry {
	data := append(make([]byte, fsm.EntryHeaderSize), commands...)
	fsm.FinishEntry(data, now, roll)
	return store.Entry{Index: index, Term: term, Kind: fsm.EntryCommands, Data: data}
}

// commit adds one entry to a replica, as a leader does.
func commit(t require.TestingT, r *fsm.Replica, now int64, roll bool, commands fsm.Commands) []fsm.Result {
	index := r.Log().Last().Index + 1
	require.NoError(t, r.Append([]store.Entry{entryOf(index, 1, now, roll, commands)}))
	results, err := r.Commit(index)
	require.NoError(t, err)
	return results
}

func putTopic(name string, queues int) fsm.PutTopic {
	return fsm.PutTopic{Config: fsm.TopicSettings{Name: name, ReadQueues: int32(queues), WriteQueues: int32(queues), Perm: message.PermReadWrite}}
}

// settle waits for the files that are written and deleted in the background.
func settle(t require.TestingT, r *fsm.Replica) {
	// The log stops listing a segment before its files are gone, so that is no sign of the end.
	require.NoError(t, r.AwaitBackground())
	var want, got []uint64
	s := r.Snapshot()
	for _, seg := range s.Sealed {
		want = append(want, seg.First)
	}
	for _, seg := range r.Log().Sealed() {
		got = append(got, seg.First)
	}
	require.Equal(t, want, got)
	require.Equal(t, s.SegmentAfter(-1).First, r.Log().First())
}

// logFiles returns the content of a folder's segments, indexes and checkpoints.
func logFiles(t require.TestingT, dir string) map[string]string {
	folder, err := store.OpenFolder(store.OS{}, dir)
	require.NoError(t, err)
	files := map[string]string{}
	for _, file := range folder.Files {
		data, err := os.ReadFile(folder.Path(file))
		require.NoError(t, err)
		files[file.Name()] = string(data)
	}
	return files
}
