package datacmd_test

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/datacmd"
	"github.com/keelmq/keelmq/raftlog"
	"github.com/keelmq/keelmq/remoting"
	"github.com/keelmq/keelmq/store"
)

// Once a format is released its folder must never be made anew: a change that
// these tests refuse needs a new format.
var update = flag.Bool("update", false, "write testdata/format1 anew")

const fixture = "testdata/format1"

// fixtureTime is in 2100, so that nothing in the folder expires or falls due.
const fixtureTime = 4102444800000

// writeFixture makes the folder of a lone node whose retained log has every kind of command.
func writeFixture(t *testing.T) {
	require.NoError(t, os.RemoveAll(fixture))
	require.NoError(t, os.MkdirAll(fixture, 0o755))
	require.NoError(t, raftlog.Refound(fixture, "n0", nil, time.UnixMilli(fixtureTime)))
	r, err := fsm.Open(fsm.Options{FS: store.OS{}, Dir: fixture})
	require.NoError(t, err)
	add := func(e store.Entry) []fsm.Result {
		e.Index, e.Term = r.Applied()+1, 1
		require.NoError(t, r.Append([]store.Entry{e}))
		results, err := r.Commit(e.Index)
		require.NoError(t, err)
		return results
	}
	commit := func(roll bool, commands fsm.Commands) []fsm.Result {
		data := append(make([]byte, fsm.EntryHeaderSize), commands...)
		fsm.FinishEntry(data, fixtureTime+int64(r.Applied()), roll)
		return add(store.Entry{Kind: fsm.EntryCommands, Data: data})
	}
	record := func(body string) *remoting.Record {
		properties := remoting.Properties("").With(remoting.PropertyTags, "grün").With(remoting.PropertyKeys, "k"+body).With(remoting.PropertyProducerGroup, "shop")
		return &remoting.Record{Topic: topic, Body: []byte(body), Properties: properties, BornTime: fixtureTime, StoreTime: fixtureTime}
	}
	put := func(name string) fsm.PutTopic {
		return fsm.PutTopic{Config: remoting.TopicConfig{Name: name, ReadQueues: 1, WriteQueues: 1, Perm: remoting.PermReadWrite}}
	}
	const due = 2 * fixtureTime
	var none fsm.Commands

	timer := fsm.Handle{Due: due, Position: commit(false, fsm.Encode(put(topic)).Append(record("0")).Timer(record("later"), due))[2].Position}
	parked := commit(true, none.Half(record("1")).Half(record("undecided")).Timer(record("recalled"), due).Carry(record("later"), timer))
	commit(false, none.Release(record("1"), fsm.Handle{Position: parked[0].Position}, 0).Cancel(fsm.Handle{Due: due, Position: parked[2].Position}).
		Sequence("p", 1, 1).Append(record("2")).Sequence("p", 1, 1).Append(record("2")).CommitOffset("billing", topic, 0, 2))
	add(store.Entry{Kind: fsm.EntryNoop})
	queues := []remoting.Queue{{BrokerName: "broker-a", Topic: topic}}
	consumer := remoting.ConsumerData{
		Group: "audit", ConsumeType: remoting.ConsumePassively, MessageModel: remoting.Clustering, ConsumeFrom: remoting.ConsumeFromFirst,
		Subscriptions: []remoting.Subscription{{Topic: topic, Expression: "*", Type: remoting.ExpressionTag}},
	}
	shop := acl.Account{
		Credentials: acl.Credentials{AccessKey: "shop", SecretKey: "not-a-secret"}, Role: acl.User,
		Topics: acl.Rights{topic: acl.PubSub}, Groups: acl.Rights{"audit": acl.Sub},
	}
	commit(false, fsm.Encode(
		put("old"), fsm.DeleteTopic{Name: "old"}, fsm.PutGroup{Config: remoting.DefaultGroupConfig("old")}, fsm.DeleteGroup{Name: "old", Offsets: true},
		fsm.Join{Member: fsm.Member{Client: remoting.Connection{ClientID: "c", Addr: "127.0.0.1:1"}, Consumer: consumer}},
		fsm.Lock{Group: "audit", ClientID: "c", Queues: queues}, fsm.ResetOffsets{Group: "audit", Topic: topic, Offsets: map[int32]int64{0: 1}},
		fsm.Checked{Positions: []int64{parked[1].Position}}, fsm.SetNodes{Nodes: map[string]string{"n0": "127.0.0.1:1"}},
		fsm.SetFilterServer{Addr: "127.0.0.1:1", Live: true}, fsm.SetWritable{Name: "broker-b"}, fsm.SetKV{Namespace: "n", Key: "k", Value: "v"},
		fsm.ChangeAccounts{Put: []acl.Account{shop}},
		fsm.RegisterBroker{Cluster: "DefaultCluster", Name: "broker-b", Addr: "127.0.0.1:1", Topics: map[string]remoting.TopicConfig{"b": put("b").Config}},
	))
	commit(true, fsm.Encode(
		fsm.FinishReset{Group: "audit", Topic: topic, Index: r.Applied()}, fsm.Unlock{Group: "audit", ClientID: "c", Queues: queues},
		fsm.Leave{Group: "audit", ClientID: "c"}, fsm.DeleteRoute{Topic: "b"}, fsm.UnregisterBroker{Name: "broker-b", Addr: "127.0.0.1:1"},
		fsm.ChangeAccounts{Delete: []string{shop.AccessKey}},
		fsm.SetFilterServer{Addr: "127.0.0.1:1"}, fsm.Retain{Through: 1, Minimums: map[uint32]int64{1: 1}},
	).Append(record("3")))
	require.NoError(t, r.Close())
	require.NoError(t, raftlog.Refound(fixture, "n0", nil, time.UnixMilli(fixtureTime)))
	require.NoError(t, os.WriteFile(fixture+".jsonl", []byte(dumpOf(t, fixture)), 0o644))
}

func dumpOf(t *testing.T, dir string) string {
	return succeeds(t, "dump", dir, "--json", "--bodies") + succeeds(t, "dump", dir, "--state")
}

func verifyReport(t *testing.T, dir string) (report datacmd.Report) {
	r := run(t, "verify", dir, "--json")
	require.NoError(t, json.Unmarshal([]byte(r.out), &report), r.err)
	require.Equal(t, min(len(report.Faults), 1), r.status)
	return report
}

func TestFormat1(t *testing.T) {
	if *update {
		writeFixture(t)
	}
	dir := copyOf(t, fixture)
	want, err := os.ReadFile(fixture + ".jsonl")
	require.NoError(t, err)
	require.Equal(t, string(want), dumpOf(t, dir))
	require.Contains(t, succeeds(t, "verify", dir), "No damage")
	require.Equal(t, contents(t, fixture), contents(t, dir), "reading must change nothing")

	t.Run("replay writes the same files", func(t *testing.T) {
		folder, err := store.OpenFolder(store.OS{}, dir)
		require.NoError(t, err)
		for _, file := range folder.Files {
			if file.Kind == store.KindIndex || file.Kind == store.KindCheckpoint && file.First > folder.Base {
				require.NoError(t, os.Remove(folder.Path(file)))
			}
		}
		r, err := fsm.Open(fsm.Options{FS: store.OS{}, Dir: dir})
		require.NoError(t, err)
		require.NoError(t, r.Close())
		require.Equal(t, contents(t, fixture), contents(t, dir))
	})
	t.Run("a node serves it", func(t *testing.T) {
		c := newCluster(t, 1)
		c.Nodes[0].DataDir, c.sent = copyOf(t, fixture), 4
		c.up().send(1, 10)
		require.Equal(t, 1, c.holds(5))
		progress, err := c.connect().GroupProgress(t.Context(), "billing", topic)
		require.NoError(t, err)
		require.EqualValues(t, 2, progress[0].Committed)
	})
}

func TestDumpSelectsAndGetsPastDamage(t *testing.T) {
	dir := copyOf(t, fixture)
	require.Regexp(t, `^8 t1 @\d+ Append orders/0/3 2100-\S+ 1B KEYS="k3" PGROUP="shop" TAGS="grün" "3"\n$`,
		succeeds(t, "dump", dir, "--from", "8", "--to", "8", "--topic", topic, "--bodies"))
	require.Contains(t, succeeds(t, "dump", dir), "Append (duplicate) orders/0 ")
	require.Equal(t, 2, run(t, "dump", dir, "--from", "5", "--to", "4").status)

	damaged := segments(t, dir)[0]
	flip(t, damaged)
	require.Equal(t, damaged, verifyReport(t, dir).Faults[0].Path)
	require.Contains(t, refused(t, dir, damaged+" is damaged: entry 7", "dump", dir).out, "Noop")
	require.Contains(t, succeeds(t, "dump", dir, "--from", "8"), "Retain")
}

func TestWrongFolderIsRefusedUntouched(t *testing.T) {
	newer, foreign, busy := copyOf(t, fixture), t.TempDir(), copyOf(t, fixture)
	identity := strings.Replace(contents(t, newer)["identity"], `"format":1`, `"format":2`, 1)
	require.NoError(t, os.WriteFile(filepath.Join(newer, "identity"), []byte(identity), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(foreign, "notes.txt"), []byte("not a log"), 0o600))
	lock, err := raftlog.LockFolder(busy)
	require.NoError(t, err)
	defer lock.Close()
	const anyPort = "127.0.0.1:0"
	for dir, why := range map[string]string{newer: "format 2", foreign: "not a keelmq data folder", busy: "in use"} {
		refused(t, dir, why, "serve", "--data", dir, "--broker-addr", anyPort, "--namesrv-addr", anyPort, "--http-addr", anyPort)
		refused(t, dir, why, "verify", dir)
		refused(t, dir, why, "dump", dir)
		refused(t, dir, why, "recover", dir, "--yes")
	}

	other := t.TempDir()
	refused(t, other, "holds no keelmq data", "verify", other)
	missing := filepath.Join(other, "typo")
	refused(t, other, "no such file", "recover", missing, "--yes")
	require.NoDirExists(t, missing)
	require.NoError(t, os.WriteFile(filepath.Join(other, "backup.json"), []byte(`{"format":2}`), 0o600))
	refused(t, other, "format 2", "restore", other, "--data", missing)
}
