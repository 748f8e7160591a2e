package fsm

import (
	"flag"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/store"
)

const (
	format1 = "../cmd/keelmq/datacmd/testdata/format1"
	format2 = "testdata/format2"
)

var update = flag.Bool("update", false, "write "+format2+" anew, which is right only until format 2 is released")

// The folder that pins a format is only as good as what it holds.
func requireKinds(t *testing.T, dir string, inFormat func(kind) bool) {
	folder, err := store.OpenFolder(store.OS{}, dir)
	require.NoError(t, err)
	var entries []uint8
	var commands []kind
	_, err = Inspect(folder, 0, func(e *store.Entry, described []Command) error {
		entries = append(entries, e.Kind)
		for _, c := range described {
			require.NotEmpty(t, c.Name)
			commands = append(commands, frame(e.Data[c.Position-e.Position:]).kind())
		}
		return nil
	})
	require.NoError(t, err)
	require.Subset(t, entries, []uint8{EntryCommands, EntryNoop, EntryConfiguration})
	binary := []kind{kindAppend, kindTimer, kindHalf, kindRelease, kindCarry, kindOffset, kindSequence, kindCancel, kindElapse, kindRepeat}
	binary = slices.AppendSeq(binary, maps.Keys(popCommandNames))
	for _, k := range slices.AppendSeq(binary, maps.Keys(newChange)) {
		if inFormat(k) {
			require.Contains(t, commands, k)
		}
	}
}

func TestFormat1HasEveryKind(t *testing.T) {
	requireKinds(t, format1, func(k kind) bool {
		return k <= kindChangeAccounts && popCommandNames[k] == "" && k != kindElapse && k != kindRepeat
	})
}

func TestFormat2(t *testing.T) {
	if *update {
		writeFormat2(t)
	}
	requireKinds(t, format2, func(kind) bool { return true })

	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(format2)))
	folder, err := store.OpenFolder(store.OS{}, dir)
	require.NoError(t, err)
	for _, file := range folder.Files {
		if file.Kind == store.KindIndex || file.Kind == store.KindCheckpoint && file.First > folder.Base {
			require.NoError(t, os.Remove(folder.Path(file)))
		}
	}
	r, err := Open(Options{FS: store.OS{}, Dir: dir})
	require.NoError(t, err)
	require.NoError(t, r.Close())
	require.Equal(t, contents(t, format2), contents(t, dir), "replay must write the same files")
}

func contents(t *testing.T, dir string) map[string]string {
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	files := map[string]string{}
	for _, entry := range entries {
		data, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		require.NoError(t, err)
		files[entry.Name()] = string(data)
	}
	return files
}

// writeFormat2 ends a segment after each step, so that checkpoints show what the commands did.
func writeFormat2(t *testing.T) {
	require.NoError(t, os.RemoveAll(format2))
	require.NoError(t, os.MkdirAll(format2, 0o700))
	r, err := Open(Options{FS: store.OS{}, Dir: format2})
	require.NoError(t, err)
	add := func(entryKind uint8, data []byte) []Result {
		index := r.Applied() + 1
		require.NoError(t, r.Append([]store.Entry{{Index: index, Term: 1, Kind: entryKind, Data: data}}))
		results, err := r.Commit(index)
		require.NoError(t, err)
		return results
	}
	const now, due = 4_102_444_800_000, 4_102_444_900_000
	step := func(commands Commands) []Result {
		data := append(make([]byte, EntryHeaderSize), commands.Elapse(time.Second)...)
		FinishEntry(data, now+int64(r.Applied()), true)
		return add(EntryCommands, data)
	}
	record := func(topic string) *message.Record {
		return &message.Record{Topic: topic, Body: []byte("body"), Properties: "KEYS\x01k\x02PGROUP\x01shop\x02"}
	}
	topic := func(name string) PutTopic {
		return PutTopic{Config: TopicSettings{Name: name, ReadQueues: 2, WriteQueues: 2, Perm: message.PermReadWrite}}
	}
	order, gone, queues := record("orders"), record("gone"), []QueueName{{Topic: "orders"}, {Topic: "orders", QueueID: 1}}
	join := func(id string) Join {
		consumer := Consumer{Group: "billing", MessageModel: Clustering, Subscriptions: []Subscription{{Topic: "orders", Expression: "*"}, {Topic: "gone"}}}
		return Join{Member: Member{Client: Client{ClientID: id}, Consumer: consumer, Token: "token"}}
	}
	register := func(name string) RegisterBroker {
		return RegisterBroker{Cluster: "c", Name: name, Addr: "127.0.0.1:1", Topics: map[string]TopicSettings{"x": {Name: "x"}, "y": {Name: "y"}}}
	}

	step(Encode(topic("orders"), topic("gone")).Append(order))
	ownerless := Handle{Due: due, Position: step(Commands{}.Timer(order, due))[0].Position}
	add(EntryNoop, nil)
	add(EntryConfiguration, []byte("members"))
	step(Encode(LimitPending{Memory: 1 << 20}, Adopt("orders", []Handle{ownerless}), RaiseLevel{Level: Level}))
	parked := step(Commands{}.Half(order).Half(order).Half(order).Timer(gone, due).Sequence("producer", 1, 1).Append(order))
	step(Commands{}.Repeat("producer", 1, 1, time.Second).Append(order))
	half := func(i int) Handle { return Handle{Position: parked[i].Position} }
	step(Encode(Checked{Positions: []int64{parked[2].Position}}).Release(order, half(0), 0).Cancel(half(1)).Carry(order, half(2)))
	step(Encode(
		topic("refunds"), PutGroup{Config: DefaultGroupSettings("billing")}, PutGroup{Config: DefaultGroupSettings("old")}, join("a"), join("b"),
		Lock{Group: "billing", ClientID: "a", Queues: queues}, ResetOffsets{Group: "billing", Topic: "orders", Offsets: map[int32]int64{0: 1, 1: 0}},
		SetNodes{Nodes: map[string]string{"n0": "127.0.0.1:2"}}, SetFilterServer{Addr: "127.0.0.1:3", Live: true}, register("b1"), register("b2"),
		SetWritable{Name: "b1"}, SetKV{Namespace: "n", Key: "k", Value: "v"},
		ChangeAccounts{Put: []acl.Account{{AccessKey: "someone", SecretKey: "not a real secret", Role: acl.User}}},
	).CommitOffset("ahead", "orders", 0, 99))
	step(Encode(
		FinishReset{Group: "billing", Topic: "orders", Index: r.Applied()}, Unlock{Group: "billing", ClientID: "a", Queues: queues[:1]},
		Leave{Group: "billing", ClientID: "b"}, DeleteGroup{Name: "old"}, UnregisterBroker{Name: "b2", Addr: "127.0.0.1:1"}, DeleteRoute{Topic: "y"},
		DeleteTopic{Name: "gone", Remember: true}, RewindOffsets{},
	))
	step(Encode(SweepPending{Owner: 3}, Restored{}, Follow{Group: "billing", Topic: "orders", Life: r.Applied() + 1, ClientID: "a", MovedFrom: 1}))
	step(Encode(Retain{Through: 1, Minimums: map[uint32]int64{1: 1}}, PruneCheckpoints{After: []uint64{5}}))
	step(Encode(ChargeDisk{Position: 4000, Charges: []Charge{{DiskUser: DiskUser{Kind: "topic", Name: "orders"}, Bytes: 500}}}))
	jobs, job := GroupQueue{Group: "workers", Topic: "jobs"}, record("jobs")
	step(Encode(topic("jobs"), StartPop{Group: "workers", Topic: "jobs", Created: r.Applied() + 1, Offsets: map[int32]int64{0: 0}}).Append(job).Append(job).Append(job).Append(job))
	queueID := r.state.Queue("jobs", 0).ID
	delivery := func(offset int64) Delivery { return Delivery{GroupQueue: jobs, Offset: offset, Receipt: 1000} }
	step(Encode(SetConsumeMode{Group: "workers", Topic: "jobs", Mode: ConsumeMode{Pop: true}}, AdvancePopClock{Now: 1}).
		Admit(jobs, 2, &Admission{QueueID: queueID, To: 4, Messages: []InFlight{{Offset: 0}, {Offset: 1}, {Offset: 2, Key: 7}, {Offset: 3, Key: 7}}}).
		Deliver(jobs, queueID, Lease{Now: 2, Until: 50, Receipt: 1000, Holder: 9}, []int64{0, 1, 2}).
		Acknowledge(delivery(0)).DeadLetter(order, delivery(1), 0).Hide(delivery(2), Hiding{Now: 3, Until: 60, Renew: true, Suspend: true}).
		Change(ExpireOffsets{Minimums: map[uint32]int64{queueID: 3}}).Keep(job, delivery(2)))
	step(nil)
	require.NoError(t, r.Close())
}
