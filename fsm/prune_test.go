package fsm_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/store"
)

// prunedLog has a segment for each of the entries 1 to 6, and keeps the checkpoints before 2, 5 and 6.
func prunedLog(t *testing.T, body string) (r *fsm.Replica, dir string) {
	dir = t.TempDir()
	r = open(t, store.OS{}, dir)
	commit(t, r, 1, false, fsm.Encode(putTopic("a", 1)))
	for range 5 {
		commit(t, r, 1, true, fsm.Commands{}.Append(&message.Record{Topic: "a", Body: []byte(body)}))
	}
	commit(t, r, 1, false, fsm.Encode(fsm.PruneCheckpoints{After: []uint64{2, 3, 5, 6}}))
	require.NoError(t, r.Close())
	r = open(t, store.OS{}, dir)
	t.Cleanup(func() { _ = r.Close() })
	return r, dir
}

func checkpointsIn(t *testing.T, dir string) (firsts []uint64) {
	for name := range logFiles(t, dir) {
		if file, _ := store.ParseLogFile(name); file.Kind == store.KindCheckpoint {
			firsts = append(firsts, file.First)
		}
	}
	return firsts
}

func TestPruningLeavesSpansAndCountsEveryFile(t *testing.T) {
	r, dir := prunedLog(t, "x")
	require.ElementsMatch(t, []uint64{2, 5, 6}, checkpointsIn(t, dir))
	layout := r.Layout()
	require.Len(t, layout.Spans, 3)
	require.Equal(t, []uint64{2, 4}, []uint64{layout.Spans[1].First.First, layout.Spans[1].Last.First})
	size := 0
	for _, content := range logFiles(t, dir) {
		size += len(content)
	}
	require.EqualValues(t, size, layout.FileBytes)
}

func TestLogStartsOnlyAtAKeptCheckpoint(t *testing.T) {
	r, dir := prunedLog(t, "x")
	require.Equal(t, fsm.Unchanged, commit(t, r, 1, false, fsm.Encode(fsm.Retain{Through: 3}))[0].Outcome)
	commit(t, r, 1, false, fsm.Encode(fsm.Retain{Through: 1}))
	settle(t, r)
	require.NoError(t, r.DropBefore(4))
	require.EqualValues(t, 2, r.Log().First())
	require.NoError(t, r.DropBefore(5))
	require.ElementsMatch(t, []uint64{5, 6}, checkpointsIn(t, dir))
	_, _, err := r.BaseHead()
	require.NoError(t, err)
}

func TestRebuildReplaysTheWholeSpan(t *testing.T) {
	r, dir := prunedLog(t, "x")
	commit(t, r, 1, false, fsm.Encode(fsm.Retain{Through: 1}))
	settle(t, r)
	want := logFiles(t, dir)
	for _, file := range []store.LogFile{{Kind: store.KindIndex, First: 3}, {Kind: store.KindIndex, First: 4}, {Kind: store.KindCheckpoint, First: 5}} {
		require.NoError(t, os.Remove(filepath.Join(dir, file.Name())))
	}
	require.NoError(t, r.Rebuild(3, 3))
	require.NoError(t, r.Rebuild(4, 4))
	require.Equal(t, want, logFiles(t, dir))
}

func TestCheckTellsPrunedFromMissingAndForeign(t *testing.T) {
	_, dir := prunedLog(t, "x")
	_, otherDir := prunedLog(t, "y")
	faulty := func() (names []string) {
		folder, err := store.OpenFolder(store.OS{}, dir)
		require.NoError(t, err)
		faults, err := folder.Check([]uint64{3, 4}, nil)
		require.NoError(t, err)
		for _, fault := range faults {
			names = append(names, filepath.Base(fault.Path))
		}
		return names
	}
	require.Empty(t, faulty())
	kept, inner := store.LogFile{Kind: store.KindCheckpoint, First: 5}.Name(), store.LogFile{Kind: store.KindSegment, First: 3}.Name()
	require.NoError(t, os.Remove(filepath.Join(dir, kept)))
	require.Equal(t, []string{kept}, faulty())
	require.NoError(t, os.Rename(filepath.Join(otherDir, inner), filepath.Join(dir, inner)))
	require.Contains(t, faulty(), inner)
}

func TestRetentionNeedsTheNextBaseButNotTheIndex(t *testing.T) {
	twin, _ := prunedLog(t, "x")
	span := twin.Layout().Spans[1]
	want, err := twin.PlanRetain(span.Last)
	require.NoError(t, err)
	require.Equal(t, map[uint32]int64{1: 3}, want.Minimums)

	r, dir := prunedLog(t, "x")
	require.NoError(t, os.Remove(filepath.Join(dir, store.LogFile{Kind: store.KindIndex, First: span.Last.First}.Name())))
	got, err := r.PlanRetain(span.Last)
	require.NoError(t, err)
	require.Equal(t, want, got)

	require.NoError(t, os.Truncate(filepath.Join(dir, store.LogFile{Kind: store.KindCheckpoint, First: span.Next.First}.Name()), 100))
	_, err = r.PlanRetain(span.Last)
	require.ErrorIs(t, err, fsm.ErrNoBase)
}
