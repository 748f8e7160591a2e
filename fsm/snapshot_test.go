package fsm

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/store"
)

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// anyCommand returns a command that is likely to change a state.
func anyCommand(random *rand.Rand, s *replicaState) Commands {
	group, topic, client := pick(random, "g", "groups", "<é>"), pick(random, "a", "groups"), pick(random, "", "x", "y")
	queue, offset := random.Int32N(2), random.Int64N(4)
	record := &message.Record{Topic: topic, QueueID: queue}
	queues := []QueueName{{Topic: topic, QueueID: queue}}
	var life, reset uint64
	minimums := map[uint32]int64{}
	if q := s.Queue(topic, queue); q != nil {
		life, minimums[q.ID] = s.lifeOf(q).Index, q.Max
	}
	if g := s.Groups[group]; g != nil {
		reset = g.Resets[topic][queue]
	}
	consumer := Consumer{Group: group, MessageModel: Clustering, Subscriptions: []Subscription{{Topic: topic}}}
	if random.IntN(3) == 0 {
		var c Commands
		return pick(random, c.Append(record), c.Sequence(client, int64(s.Index), 1).Append(record), c.Timer(record, offset), c.Half(record),
			c.CommitOffset(group, topic, queue, offset), c.Elapse(1e6))
	}
	put := PutTopic{Config: TopicSettings{Name: topic, WriteQueues: queue + 1}}
	return Encode(pick[Change](random,
		put, put, put, DeleteTopic{Name: topic, Remember: queue == 0},
		PutGroup{Config: GroupSettings{Name: group, RetryQueues: queue}}, DeleteGroup{Name: group, Offsets: queue == 0},
		Join{Member: Member{Client: Client{ClientID: client}, Consumer: consumer}}, Leave{Group: group, ClientID: client},
		Lock{Group: group, ClientID: client, Queues: queues}, Unlock{Group: group, ClientID: client, Queues: queues},
		ResetOffsets{Group: group, Topic: topic, Offsets: map[int32]int64{queue: offset}},
		FinishReset{Group: group, Topic: topic, Queue: queue, Index: reset},
		Follow{Group: group, Topic: topic, Queue: queue, Life: life, ClientID: client, MovedFrom: offset},
		Restored{}, RewindOffsets{}, LimitPending{Memory: 1 << 20},
		Retain{Through: s.SegmentAfter(-1).First, Minimums: minimums},
	))
}

func TestSnapshotsStandStillAndChangeNothing(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		frozenOften, neverFrozen := newState(), newState()
		snapshots := map[*replicaState]string{}
		last := store.Entry{}
		for range 500 {
			data := append(make([]byte, EntryHeaderSize), anyCommand(random, neverFrozen)...)
			FinishEntry(data, int64(last.Index), false)
			e := store.Entry{Index: last.Index + 1, Term: 1, Position: last.End(), Data: data}
			for _, s := range []*replicaState{frozenOften, neverFrozen} {
				if e.Index%20 == 0 {
					s.endSegment(&last)
				}
				a := applier{replicaState: s, index: store.NewOpenIndex(s.Open.stored())}
				require.NoError(t, a.apply(&e))
			}
			last = e
			if random.IntN(3) == 0 {
				snapshots[frozenOften.freeze()] = string(neverFrozen.Pending.append(append(marshal(neverFrozen), '\n')))
			}
		}
		for frozen, want := range snapshots {
			require.Equal(t, want, string(encodeState(frozen)), "seed %d, entry %d", seed, frozen.Index)
		}
	}
}

func TestTablesAreEncodedAsTheLibraryWould(t *testing.T) {
	s := newState()
	for _, name := range []string{"offsets", `,"offsets":null`, "<é>"} {
		g := newGroup(name, 0)
		g.Members[name], g.Since[name], g.Offsets[name] = &Member{Token: name}, 1, map[int32]int64{}
		for queue := range int32(120) {
			g.Offsets[name][queue] = int64(queue) << 33
		}
		s.Groups[name], s.Topics[name] = g, &Topic{Config: TopicSettings{Attributes: map[string]string{"a": "", "groups": `,"groups":null`}}}
	}
	require.Equal(t, string(marshal(s)), string(s.appendTables(nil)))
}
