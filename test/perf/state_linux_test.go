package perf

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/internal/procs/procstest"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
	"github.com/keelmq/keelmq/store"
)

const (
	stateTopics, stateQueues = 250, 8
	mebibyte                 = 1 << 20
)

// stateStart returns a lone node with a large state. Sending that state would take minutes,
// so fill commits it to the stopped node's log.
func stateStart(b *testing.B, fill func(commit func(fsm.Commands)), flags ...string) *kindsRig {
	group := procstest.Start(b, procs.Options{Size: 1, Flags: flags})
	node := procstest.Leader(b, group)
	require.NoError(b, node.Stop(b.Context()))
	replica, err := fsm.Open(fsm.Options{FS: store.OS{}, Dir: node.DataDir})
	require.NoError(b, err)
	fill(func(commands fsm.Commands) {
		const indexMemory = 32 * mebibyte
		data, last := append(make([]byte, fsm.EntryHeaderSize), commands...), replica.Log().Last()
		fsm.FinishEntry(data, time.Now().UnixMilli(), len(commands) == 0 || replica.SegmentIsFull(indexMemory))
		require.NoError(b, replica.Append([]store.Entry{{Index: last.Index + 1, Term: last.Term, Data: data}}))
		results, err := replica.Commit(last.Index + 1)
		require.NoError(b, err)
		for _, result := range results {
			if result.Outcome != fsm.Done && result.Outcome != fsm.Unchanged {
				b.Fatal("a command of the state was refused: ", result.Outcome.Name())
			}
		}
	})
	require.NoError(b, replica.Close())
	procstest.Up(b, group)
	r := &kindsRig{B: b, group: group, leader: procstest.Leader(b, group)}
	r.conn = r.dial()
	return r
}

func stateTopic(name string, queues int32) fsm.Commands {
	return fsm.Encode(fsm.PutTopic{Config: fsm.TopicSettings{Name: name, ReadQueues: queues, WriteQueues: queues, Perm: message.PermReadWrite}})
}

// withOffsets makes groups that each have an offset in all of 2,000 queues, and the topic "load".
func withOffsets(count int) func(commit func(fsm.Commands)) {
	return func(commit func(fsm.Commands)) {
		topics := stateTopic("load", 1)
		for t := range stateTopics {
			topics = append(topics, stateTopic(fmt.Sprint("topic-", t), stateQueues)...)
		}
		commit(topics)
		for g := range count / (stateTopics * stateQueues) {
			var offsets fsm.Commands
			for t := range stateTopics {
				group, topic := fmt.Sprint("group-", g), fmt.Sprint("topic-", t)
				for q := range int32(stateQueues) {
					offsets = offsets.CommitOffset(group, topic, q, 0)
				}
			}
			commit(offsets)
		}
		commit(nil) // starts a segment
	}
}

// BenchmarkStatePause sends 64 KiB messages one after another through three new segments,
// and reports the longest that one took.
func BenchmarkStatePause(b *testing.B) {
	for _, offsets := range []int{0, 2 * million, 4 * million} {
		b.Run(fmt.Sprint(offsets, " offsets"), func(b *testing.B) {
			r := stateStart(b, withOffsets(offsets), "--segment-size", "64MiB")
			segments := func() int { return len(storageFiles(r.leader, "idx")) }
			body, goal := make([]byte, 64<<10), segments()+3
			r.sendAll("load", 1000, kindsUniqueKey) // the node's start is not part of the measure
			var times []time.Duration
			// The index is written once the segment's checkpoint is encoded, so the sends cover that too.
			for len(times)%64 != 0 || segments() < goal {
				start := time.Now()
				reply, err := r.conn.Call(r.Context(), kindsSend("load", 0, "", body))
				times = append(times, time.Since(start))
				require.NoError(b, err)
				require.NoError(b, reply.Err())
			}
			r.reportTimes("send", times)
			b.ReportMetric(r.residentMiB()[0], "MiB-resident")
			b.ReportMetric(0, "ns/op")
		})
	}
}

// BenchmarkStateRestart kills a node with 10 million timers in scattered order, and times
// its start until it has taken a send. Its open segment holds as many of them as one can.
func BenchmarkStateRestart(b *testing.B) {
	const timers, perEntry, scatter = 10 * million, 5000, 6_180_339
	r := stateStart(b, func(commit func(fsm.Commands)) {
		commit(stateTopic("timers", 1).Change(fsm.LimitPending{Memory: 1 << 30}))
		record, first := &message.Record{Topic: "timers", Body: []byte("later")}, time.Now().Add(24*time.Hour).UnixMilli()
		var commands fsm.Commands
		for i := range int64(timers) {
			commands = commands.Timer(record, first+i*scatter%timers)
			if (i+1)%perEntry == 0 && i < timers-perEntry {
				commit(commands)
				commands = commands[:0]
			}
		}
		commit(commands[:len(commands)/perEntry*(perEntry-1)]) // one more would end the segment
	})
	r.leader.Kill()
	start := time.Now()
	procstest.Up(b, r.group)
	reply, err := r.dial().Call(r.Context(), kindsSend("timers", 0, "", []byte("now")))
	require.NoError(b, err)
	require.Equal(b, remoting.Success, reply.Code, reply.Remark)
	b.ReportMetric(time.Since(start).Seconds(), "restart-s")

	mq, err := client.Connect(b.Context(), strings.Join(r.group.NameServers(), ";"), client.WithTimeout(time.Minute))
	require.NoError(b, err)
	defer mq.Close()
	pending, err := mq.Pending(b.Context(), 1)
	require.NoError(b, err)
	b.ReportMetric(float64(pending[0].TimerCount), "timers")
	b.ReportMetric(r.residentMiB()[0], "MiB-resident")
	b.ReportMetric(0, "ns/op")
}

// BenchmarkStateCheckpoints writes 333 MiB in segments of 1 MiB, beside 500,000 offsets.
func BenchmarkStateCheckpoints(b *testing.B) {
	for name, flags := range map[string][]string{"unlimited": nil, "limited to 128MiB": {"--retention-size", "128MiB"}} {
		b.Run(name, func(b *testing.B) {
			r := stateStart(b, withOffsets(million/2), append(flags, "--segment-size", "1MiB")...)
			body := make([]byte, 16<<10)
			r.load(16, func(i int64) *remoting.Command {
				if i >= 333*mebibyte/int64(len(body)) {
					return nil
				}
				return kindsSend("load", 0, "", body)
			}, nil)
			time.Sleep(2 * time.Second) // several of retention's rounds
			for _, kind := range []string{"seg", "idx", "ckp"} {
				var size int64
				for _, path := range storageFiles(r.leader, kind) {
					size += storageSize(path)
				}
				b.ReportMetric(float64(size)/mebibyte, kind+"-MiB")
			}
			b.ReportMetric(float64(len(storageFiles(r.leader, "ckp"))), "checkpoints")
			b.ReportMetric(0, "ns/op")
		})
	}
}
