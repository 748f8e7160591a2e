package fsm_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/faultfs"
	"github.com/keelmq/keelmq/message"
)

func recordFor(topic string) *message.Record {
	return &message.Record{Topic: topic, Properties: message.Properties("").With(message.PropertyProducerGroup, "p")}
}

// flood commits count timers and as many half messages, and returns how many were taken.
func flood(t *testing.T, r *fsm.Replica, topic string, count int) (taken int) {
	var commands fsm.Commands
	for i := range count {
		commands = commands.Timer(recordFor(topic), int64(1+i%7)).Half(recordFor(topic))
	}
	for _, result := range commit(t, r, 1, false, commands) {
		if result.Outcome == fsm.Done {
			taken++
		}
	}
	return taken
}

func TestOneEntryCannotTakeATopicPastItsShare(t *testing.T) {
	const limit, pair = 100_000, fsm.TimerMemory + fsm.HalfMemory + 1
	r := open(t, faultfs.New(), t.TempDir())
	defer r.Close()
	commit(t, r, 1, false, fsm.Encode(fsm.LimitPending{Memory: limit}, putTopic("a", 1), putTopic("b", 1), putTopic("%RETRY%g", 1), putTopic("%RETRY%h", 1)))
	require.InDelta(t, 2*limit/2/pair, flood(t, r, "a", 1000), 2)
	require.InDelta(t, 2*limit/8/pair, flood(t, r, "%RETRY%g", 1000), 2)
	require.Greater(t, flood(t, r, "b", 1000), 100)
	require.Greater(t, flood(t, r, "%RETRY%h", 1000), 25)
}

// A replica that starts from a checkpoint has its runs cut elsewhere than one that replays the log.
func TestReplicasAgreeOnASweepWhereverTheyStart(t *testing.T) {
	r := open(t, faultfs.New(), t.TempDir())
	defer r.Close()
	commit(t, r, 1, false, fsm.Encode(fsm.LimitPending{Memory: 1 << 30}, putTopic("a", 1), putTopic("b", 1)))
	flood(t, r, "b", 10)
	before := r.Pending().Total()
	flood(t, r, "a", 10_000)
	commit(t, r, 1, false, fsm.Encode(fsm.DeleteTopic{Name: "a"}, putTopic("a", 1)))
	require.Equal(t, before, r.Pending().Total(), "at once")
	commit(t, r, 1, true, nil)
	settle(t, r)

	_, file, err := r.Log().Checkpoint(r.Applied())
	require.NoError(t, err)
	other := open(t, faultfs.New(), t.TempDir())
	defer other.Close()
	require.NoError(t, other.Restore(file))
	commit(t, other, 1, true, nil)
	sweeps := 0
	for sweep, due := r.Pending().NextSweep(0); due; sweep, due = r.Pending().NextSweep(0) {
		sweeps++
		commit(t, r, 1, false, fsm.Encode(sweep))
		commit(t, other, 1, false, fsm.Encode(sweep))
		_, want := r.Digest()
		_, got := other.Digest()
		require.Equal(t, want, got)
	}
	require.Equal(t, 4, sweeps)
	require.False(t, other.Pending().NeedsSweep())
	require.Equal(t, before, other.Pending().Total())
}

func TestRecordsOfFormat1FindTheirOwner(t *testing.T) {
	r := open(t, faultfs.New(), t.TempDir())
	defer r.Close()
	kept, gone := recordFor("kept"), recordFor("gone")
	results := commit(t, r, 1, false, fsm.Encode(putTopic("kept", 1), putTopic("gone", 1)).Timer(kept, 5).Half(kept).Timer(gone, 5).Half(gone))
	handle := func(i int) fsm.Handle { return fsm.Handle{Due: int64(5 - i%2*5), Position: results[2+i].Position} }
	commit(t, r, 1, false, fsm.Encode(fsm.LimitPending{Memory: 1 << 20}, fsm.DeleteTopic{Name: "gone"}, putTopic("gone", 1)))

	require.Equal(t, fsm.NoQueue, commit(t, r, 1, false, fsm.Commands{}.Release(gone, handle(2), 0))[0].Outcome)
	commit(t, r, 1, false, fsm.Encode(fsm.Adopt("kept", []fsm.Handle{handle(0), handle(1)}), fsm.Adopt("gone", []fsm.Handle{handle(2), handle(3)})))
	s := r.Snapshot()
	require.Equal(t, s.Pending.Total(), s.OwnerOf("kept").Usage)
	require.Equal(t, [2]int{1, 1}, [2]int{s.Pending.Total().Timers, s.Pending.Total().Halves})
	require.Equal(t, fsm.Done, commit(t, r, 1, false, fsm.Commands{}.Release(kept, handle(0), 0))[0].Outcome)
	commit(t, r, 1, false, fsm.Encode(fsm.DeleteTopic{Name: "kept"}))
	require.Zero(t, r.Pending().Total())
}
