package fsm_test

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	grouprules "github.com/keelmq/keelmq/broker/groups"
	topicrules "github.com/keelmq/keelmq/broker/topics"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/faultfs"
	"github.com/keelmq/keelmq/store"
)

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // for the pools
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// A state takes its heap, and three times its JSON while a checkpoint is made.
func TestQuotasCoverWhatTheStateTakes(t *testing.T) {
	const count = 2000
	name := func(i int) string { return fmt.Sprintf("name-%020d", i) }
	join := func(group, id string, subscriptions int) fsm.Join {
		c := fsm.Consumer{Group: group, ConsumeType: fsm.ConsumePassively, MessageModel: fsm.Clustering, ConsumeFrom: fsm.ConsumeFromLast}
		for i := range subscriptions {
			c.Subscriptions = append(c.Subscriptions, fsm.Subscription{Topic: name(i), Expression: "a < 1", Type: fsm.ExpressionSQL92, Version: 1 << 40})
		}
		return fsm.Join{Member: fsm.Member{Client: fsm.Client{ClientID: id, Addr: "127.0.0.1:40000", Language: "JAVA"}, Consumer: c}}
	}
	for kind, add := range map[string]func(c fsm.Commands, i int) fsm.Commands{
		"topic": func(c fsm.Commands, i int) fsm.Commands {
			return c.Change(fsm.PutTopic{Config: topicrules.Plain(name(i), 1)})
		},
		"queue": func(c fsm.Commands, i int) fsm.Commands {
			return c.Change(fsm.PutTopic{Config: topicrules.Plain("t", int32(count+i))})
		},
		"group":  func(c fsm.Commands, i int) fsm.Commands { return c.CommitOffset(name(i), "t", 0, 1<<40) },
		"offset": func(c fsm.Commands, i int) fsm.Commands { return c.CommitOffset("g", "t", int32(i), 1<<40) },
		"lock": func(c fsm.Commands, i int) fsm.Commands {
			return c.Change(fsm.Lock{Group: "g", ClientID: name(i), Queues: []fsm.QueueName{{Topic: "t", QueueID: int32(i)}}})
		},
		"member":            func(c fsm.Commands, i int) fsm.Commands { return c.Change(join("g", name(i), 0)) },
		"member with three": func(c fsm.Commands, i int) fsm.Commands { return c.Change(join("g", name(i), 3)) },
		"group with three":  func(c fsm.Commands, i int) fsm.Commands { return c.Change(join(name(i), "c", 3)) },
	} {
		replica, err := fsm.Open(fsm.Options{FS: faultfs.New(), Dir: t.TempDir()})
		require.NoError(t, err)
		commit := func(commands fsm.Commands) (encoded []byte, charged int) {
			data := append(make([]byte, fsm.EntryHeaderSize), commands...)
			fsm.FinishEntry(data, 1, false)
			index := replica.Applied() + 1
			require.NoError(t, replica.Append([]store.Entry{{Index: index, Term: 1, Data: data}}))
			_, err := replica.Commit(index)
			require.NoError(t, err)
			for _, count := range []func(*fsm.Replica, func(string, int)){topicrules.Count, grouprules.CountGroups, grouprules.CountMembers} {
				count(replica, func(_ string, size int) { charged += size })
			}
			return replica.StateAsJSON(), charged
		}
		taken := func(encoded []byte) int {
			before := liveHeap()
			state, err := fsm.StateFromJSON(encoded)
			require.NoError(t, err)
			defer runtime.KeepAlive(state)
			defer runtime.KeepAlive(encoded)
			return liveHeap() - before + 3*len(encoded)
		}
		empty, chargedEmpty := commit(fsm.Encode(fsm.PutTopic{Config: topicrules.Plain("t", count)}))
		var commands fsm.Commands
		for i := range count {
			commands = add(commands, i)
		}
		full, chargedFull := commit(commands)
		takes, charged := (taken(full)-taken(empty))/count, (chargedFull-chargedEmpty)/count
		t.Logf("%s: takes %d bytes, and is charged %d", kind, takes, charged)
		assert.LessOrEqual(t, takes, charged, kind)
		require.NoError(t, replica.Close())
	}
}
