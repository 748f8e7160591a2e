package fsm_test

import (
	"fmt"
	"math"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/faultfs"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/store"
)

var sample = message.Record{Topic: "a", Body: make([]byte, 1000)}

// withSegments returns a replica with topic a, and then this many segments of
// one entry with 100 messages each.
func withSegments(t *testing.T, dir string, segments int) *fsm.Replica {
	r := open(t, faultfs.New(), dir)
	commit(t, r, 1, false, fsm.Encode(putTopic("a", 1)))
	var commands fsm.Commands
	for range 100 {
		commands = commands.Append(&sample)
	}
	for range segments {
		commit(t, r, 1, true, commands)
		commit(t, r, 1, false, nil)
	}
	settle(t, r)
	return r
}

func retainThrough(t *testing.T, r *fsm.Replica, n int) {
	seg := r.Log().Sealed()[n]
	plan, err := r.PlanRetain(fsm.Segment{First: seg.First, Position: seg.Position})
	require.NoError(t, err)
	commit(t, r, 1, false, fsm.Encode(plan))
	settle(t, r)
}

func TestCompareCommitsOnlyWhatTheOfferVerifies(t *testing.T) {
	r := withSegments(t, t.TempDir(), 4)
	defer r.Close()
	retainThrough(t, r, 2)
	oldest := r.Log().First() - 1
	require.EqualValues(t, 5, oldest)
	rapid.Check(t, func(t *rapid.T) {
		small := rapid.Uint64Range(0, 12)
		offer := fsm.Offer{Previous: small.Draw(t, "previous"), Count: small.Draw(t, "count"), Commit: small.Draw(t, "commit")}
		got, end := r.Compare(offer), offer.Previous+offer.Count
		if end < oldest {
			require.Zero(t, got)
			return
		}
		require.Equal(t, fsm.Offer{Previous: max(offer.Previous, oldest), Count: end - max(offer.Previous, oldest), Commit: min(offer.Commit, end)}, got)
	})
}

func TestCommittedEntriesAreNeverReplaced(t *testing.T) {
	dir := t.TempDir()
	r := withSegments(t, dir, 2)
	retainThrough(t, r, 0)
	base, _, err := r.Base()
	require.NoError(t, err)
	committed := r.Applied()
	require.NoError(t, r.Append([]store.Entry{{Index: committed + 1, Term: 1, Kind: fsm.EntryNoop}}))
	require.NoError(t, r.Close())

	r = open(t, faultfs.New(), dir) // it remembers without a leader
	defer r.Close()
	for index := uint64(1); index <= committed; index++ {
		require.ErrorContains(t, r.Truncate(index), "it is committed")
	}
	require.ErrorContains(t, r.Restore(base), "asked to go back")
	for term, want := range map[uint64]bool{1: true, 2: false} {
		covered, err := r.Covers(committed+1, term)
		require.NoError(t, err)
		require.Equal(t, want, covered)
	}
	require.Equal(t, committed+1, r.Log().Last().Index)
	require.NoError(t, r.Truncate(committed+1))
	require.Equal(t, committed, r.Log().Last().Index)
}

func TestCommitSyncsFirst(t *testing.T) {
	fs, dir := faultfs.New(), t.TempDir()
	r := open(t, fs, dir)
	defer r.Close()
	require.NoError(t, r.Append([]store.Entry{entryOf(1, 1, 1, false, fsm.Encode(putTopic("a", 1)))}))
	fs.PowerLossAt(1, 0)
	_, err := r.Commit(1)
	require.ErrorIs(t, err, faultfs.ErrDown)
	require.Zero(t, r.Applied())
}

type countingFS struct {
	store.FS
	read *atomic.Int64
}

type countingFile struct {
	store.File
	read *atomic.Int64
}

func (c countingFS) OpenFile(path string, flag int) (store.File, error) {
	f, err := c.FS.OpenFile(path, flag)
	if err != nil {
		return nil, err
	}
	return countingFile{f, c.read}, nil
}

func (c countingFile) ReadAt(b []byte, offset int64) (int, error) {
	n, err := c.File.ReadAt(b, offset)
	c.read.Add(int64(n))
	return n, err
}

// It reads the open segment twice: to check it, and to replay it.
func TestRestartReadsOneSegment(t *testing.T) {
	for _, segments := range []int{2, 30} {
		dir := t.TempDir()
		r := withSegments(t, dir, segments)
		openSegment := store.LogFile{Kind: store.KindSegment, First: r.Snapshot().Open.First}.Name()
		index, digest := r.Digest()
		require.NoError(t, r.Close())
		info, err := os.Stat(dir + "/" + openSegment)
		require.NoError(t, err)

		var read atomic.Int64
		r = open(t, countingFS{faultfs.New(), &read}, dir)
		gotIndex, gotDigest := r.Digest()
		require.Equal(t, fmt.Sprint(index, digest), fmt.Sprint(gotIndex, gotDigest))
		require.NoError(t, r.Close())
		require.Less(t, read.Load(), info.Size()*5/2)
	}
}

func TestSendsAreRememberedForFifteenMinutes(t *testing.T) {
	r := withSegments(t, t.TempDir(), 0)
	defer r.Close()
	send := func(at time.Duration) fsm.Outcome {
		return commit(t, r, at.Milliseconds(), false, fsm.Commands{}.Sequence("p", 1, 1).Append(&sample))[1].Outcome
	}
	const start = 15*time.Minute - time.Second // just before the table turns over
	require.Equal(t, fsm.Done, send(start))
	require.Equal(t, fsm.Duplicate, send(start+time.Second))
	require.Equal(t, fsm.Duplicate, send(start+15*time.Minute))
	require.Equal(t, fsm.Done, send(start+31*time.Minute))
}

func TestUnknownCommandStopsTheReplica(t *testing.T) {
	r := withSegments(t, t.TempDir(), 0)
	defer r.Close()
	require.NoError(t, r.Append([]store.Entry{entryOf(2, 1, 1, false, fsm.Commands{0, 0, 0, 0, 0, 0, 0, 0, 255})}))
	_, err := r.Commit(2)
	require.ErrorContains(t, err, "from a newer keelmq")
}

func TestOnlyAMessageIsFoundByPosition(t *testing.T) {
	r := withSegments(t, t.TempDir(), 0)
	defer r.Close()
	inner := entryOf(1, 1, 1, false, fsm.Commands{}.Append(&message.Record{Topic: "a", Body: []byte("inner")}))
	position := commit(t, r, 1, false, fsm.Commands{}.Append(&message.Record{Topic: "a", Body: inner.Data}))[0].Position
	records, last := r.Records(), r.Log().Last()
	for p := int64(-2); p < last.End()+2; p++ {
		_, err := records.ByPosition(p)
		if p == position {
			require.NoError(t, err)
		} else {
			require.ErrorIs(t, err, store.ErrNotFound, "position %d", p)
		}
	}
	_, err := records.ByPosition(math.MaxInt64)
	require.ErrorIs(t, err, store.ErrNotFound)
}

// A follower that has only the base still lists the segments before it.
func TestDetachForgetsWhatABaseLacks(t *testing.T) {
	leader := withSegments(t, t.TempDir(), 2)
	defer leader.Close()
	timer := fsm.Handle{Due: 9, Position: commit(t, leader, 1, false, fsm.Commands{}.Timer(&sample, 9))[0].Position}
	commit(t, leader, 1, true, fsm.Commands{}.Cancel(timer))
	settle(t, leader)
	retainThrough(t, leader, 2)
	base, _, err := leader.Base()
	require.NoError(t, err)

	r := open(t, faultfs.New(), t.TempDir())
	defer r.Close()
	require.NoError(t, r.Restore(base))
	commands, err := r.Detach()
	require.NoError(t, err)
	commit(t, r, 1, true, commands.Append(&sample))
	page, err := r.Read(nil, fsm.Query{Topic: "a", Offset: 200, MaxCount: 9, MaxBytes: 1 << 20})
	require.NoError(t, err)
	require.Equal(t, [3]int64{200, 201, 1}, [3]int64{page.Min, page.Max, int64(page.Count)})
}
