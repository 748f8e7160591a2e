package fsm_test

import (
	"errors"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/faultfs"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
	"github.com/keelmq/keelmq/store"
)

// history is a log that a leader made, checking each result against the model.
type history struct {
	model
	log    []store.Entry
	base   []byte // the leader's base in the end, if it has one
	pruned map[uint64]bool
}

// bookkeeping is commands that the model does not follow. They are there so that
// the comparison of replicas covers all of the state.
var bookkeeping = rapid.Custom(func(t *rapid.T) fsm.Change {
	group, name := groups.Draw(t, "group"), rapid.SampledFrom([]string{"x", "<é>"}).Draw(t, "name")
	locks := []fsm.QueueName{{Topic: "a"}, {Topic: "b", QueueID: 1}}
	consumer := fsm.Consumer{Group: group, MessageModel: fsm.Clustering, Subscriptions: []fsm.Subscription{{Topic: "a", Expression: name}}}
	return rapid.SampledFrom([]fsm.Change{
		fsm.PutGroup{Config: fsm.GroupSettings{Name: group}}, fsm.DeleteGroup{Name: group},
		fsm.Join{Member: fsm.Member{Client: fsm.Client{ClientID: name}, Consumer: consumer}}, fsm.Leave{Group: group, ClientID: name},
		fsm.Lock{Group: group, ClientID: name, Queues: locks}, fsm.Unlock{Group: group, ClientID: name, Queues: locks},
		fsm.SetNodes{Nodes: map[string]string{name: group}}, fsm.SetFilterServer{Addr: name, Live: group == "g"},
		fsm.RegisterBroker{Name: group, Addr: name, Topics: map[string]fsm.TopicSettings{"a": {}}}, fsm.UnregisterBroker{Name: group, Addr: name},
		fsm.DeleteRoute{Topic: "a"}, fsm.SetWritable{Name: group, Writable: name == "x"},
		fsm.SetKV{Namespace: group, Key: name, Value: name}, fsm.SetKV{Namespace: group, Key: name},
	}).Draw(t, "change")
})

func lead(t *rapid.T, r *fsm.Replica) *history {
	h := &history{topics: map[string][]*queue{}, offsets: map[string]int64{}, open: 1, pruned: map[uint64]bool{}}
	actions := []func(*rapid.T, *step){
		h.send, h.sendNumbered, h.send, h.park, h.decide, h.sendNumbered, h.decide, h.commitOffset, h.putTopic, h.send, h.deleteTopic,
	}
	for index := range uint64(rapid.IntRange(5, 40).Draw(t, "entries")) {
		index++
		e := store.Entry{Index: index, Term: 2 * index}
		s := &step{parks: map[int]*parked{}}
		switch kind := rapid.IntRange(0, 9).Draw(t, "kind"); kind {
		case 8:
			e.Kind = fsm.EntryNoop
		case 9:
			e.Kind, e.Data = fsm.EntryConfiguration, []byte{byte(index)}
		default:
			if kind > 4 && len(h.sealed) > 0 {
				settle(t, r)
				n := rapid.IntRange(0, len(h.sealed)-1).Draw(t, "through")
				plan, err := r.PlanRetain(fsm.Segment{First: h.sealed[n], Position: r.Log().Sealed()[n].Position})
				if h.pruned[h.sealed[n]] {
					require.ErrorIs(t, err, fsm.ErrNoBase)
					plan, err = fsm.Retain{Through: h.sealed[n]}, nil
				}
				require.NoError(t, err)
				s.add(s.commands.Change(plan), outcome(!h.pruned[h.sealed[n]] && h.retain(n)))
			}
			if kind < 3 && len(h.sealed) > 1 {
				first := h.sealed[rapid.IntRange(0, len(h.sealed)-2).Draw(t, "prune")]
				s.add(s.commands.Change(fsm.PruneCheckpoints{After: []uint64{first}}), outcome(!h.pruned[first]))
				h.pruned[first] = true
			}
			roll := rapid.IntRange(0, 2).Draw(t, "roll") == 0
			if roll && index > 1 {
				h.sealed, h.open = append(h.sealed, h.open), index
			}
			if len(h.topics) == 0 {
				h.putTopic(t, s)
			}
			for range rapid.IntRange(0, 5).Draw(t, "commands") {
				actions[rapid.IntRange(0, len(actions)-1).Draw(t, "action")](t, s)
			}
			for _, change := range rapid.SliceOfN(bookkeeping, 0, 2).Draw(t, "bookkeeping") {
				s.commands = s.commands.Change(change)
			}
			e = entryOf(index, e.Term, int64(1000+index), roll, s.commands)
		}
		h.log = append(h.log, e)
		require.NoError(t, r.Append([]store.Entry{e}))
		results, err := r.Commit(index)
		require.NoError(t, err)
		count, _ := s.commands.Measure()
		require.Len(t, results, count)
		for i, want := range s.want {
			if p := s.parks[i]; p != nil {
				p.handle.Position = results[i].Position
			}
			want.Position = results[i].Position
			require.Equal(t, want, results[i], "command %d of entry %d", i, index)
		}
		if rapid.IntRange(0, 7).Draw(t, "read") == 7 {
			h.check(t, r) // while files are still being written
		}
	}
	settle(t, r)
	var err error
	if h.base, _, err = r.Base(); !errors.Is(err, store.ErrNotFound) {
		require.NoError(t, err)
	}
	return h
}

// follow replicates the history in pieces, through deposed leaders' entries, kills
// and power losses at any write. If base is set, it goes on from there at some point.
func (h *history) follow(t *rapid.T, dir string, base []byte) *fsm.Replica {
	fs, end := faultfs.New(), uint64(len(h.log))
	r := open(t, fs, dir)
	var acknowledged, baseIndex uint64
	if base != nil {
		checkpoint, err := store.DecodeCheckpoint(base)
		require.NoError(t, err)
		baseIndex = checkpoint.Last.Index
	}
	advance := func() error {
		last := r.Log().Last()
		if last.Term%2 == 1 {
			return r.Truncate(last.Index)
		}
		if last.Index < baseIndex && rapid.Bool().Draw(t, "restore") {
			return r.Restore(base)
		}
		next := min(end, last.Index+rapid.Uint64Range(1, 6).Draw(t, "count"))
		entries := slices.Clone(h.log[last.Index:next])
		if next > 0 && rapid.IntRange(0, 4).Draw(t, "deposed") == 4 {
			stray := message.Record{Topic: "a", Body: []byte("never committed")}
			entries = append(entries, entryOf(next+1, 2*next+1, 1, true, fsm.Commands{}.Append(&stray)))
		}
		if err := errors.Join(r.Append(entries), r.Log().Sync(math.MaxUint64)); err != nil {
			return err
		}
		acknowledged = next
		_, err := r.Commit(next - min(next, rapid.Uint64Range(0, 2).Draw(t, "behind")))
		return err
	}
	for crashes := 0; ; {
		fate := rapid.IntRange(0, 9).Draw(t, "fate")
		if fate == 9 && crashes < 6 {
			fs.PowerLossAt(rapid.IntRange(1, 25).Draw(t, "at"), rapid.Uint64().Draw(t, "seed"))
		}
		if err := advance(); !fs.Down() {
			require.NoError(t, err)
		}
		finished := acknowledged == end && r.Log().Last().Index == end
		if fs.Down() || finished || fate == 8 && crashes < 6 {
			fs, crashes = fs.Restart(), crashes+1
			_ = r.Close() // its file system is down
			r = open(t, fs, dir)
			require.GreaterOrEqual(t, r.Log().Last().Index, acknowledged, "an acknowledged entry is lost")
		}
		if finished && r.Log().Last().Index == end {
			_, err := r.Commit(end)
			require.NoError(t, err)
			return r
		}
	}
}

// However a replica came by a log, it has the leader's state, messages and files.
func TestSameLogSameReplica(t *testing.T) {
	tempDir := t.TempDir
	rapid.Check(t, func(t *rapid.T) {
		newDir := func() string {
			dir := tempDir()
			t.Cleanup(func() { os.RemoveAll(dir) })
			return dir
		}
		leaderDir := newDir()
		leader := open(t, faultfs.New(), leaderDir)
		h := lead(t, leader)
		h.check(t, leader)
		_, digest := leader.Digest()
		state := leader.Snapshot()
		state.Accounts = acl.NewTable(nil)
		require.NoError(t, leader.Close())
		files := logFiles(t, leaderDir)

		folder, err := store.OpenFolder(store.OS{}, leaderDir)
		require.NoError(t, err)
		inspected, err := fsm.Inspect(folder, 0, func(*store.Entry, []fsm.Command) error { return nil })
		require.NoError(t, err)
		require.Equal(t, string(remoting.Marshal(state)), string(remoting.Marshal(inspected.Tables())))
		faults, err := folder.Check(inspected.PrunedCheckpoints, nil)
		require.NoError(t, err)
		require.Empty(t, faults)

		for _, base := range [][]byte{nil, h.base} {
			dir := newDir()
			follower := h.follow(t, dir, base)
			_, got := follower.Digest()
			require.Equal(t, digest, got)
			settle(t, follower)
			h.check(t, follower)
			require.NoError(t, follower.Close())
			require.Equal(t, files, logFiles(t, dir))
		}
	})
}
