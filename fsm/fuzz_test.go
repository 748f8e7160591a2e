package fsm

import (
	"encoding/json"
	"slices"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/fuzztest"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/store"
)

func encodeState(s *replicaState) []byte { return s.checkpoint(&store.Entry{}, 0).State }

// everyKind returns the commands of the folder that pins the format, and the state that they lead to.
func everyKind(f *testing.F) (commands []frame, state []byte) {
	folder, err := store.OpenFolder(store.OS{}, "../cmd/keelmq/datacmd/testdata/format1")
	require.NoError(f, err)
	summary, err := Inspect(folder, 0, func(e *store.Entry, described []Command) error {
		for _, c := range described {
			command, _, _ := nextFrame(e.Data[c.Position-e.Position:])
			commands = append(commands, slices.Clone(command))
		}
		return nil
	})
	require.NoError(f, err)
	final := summary.state
	a := applier{replicaState: final, index: store.NewOpenIndex(final.Open.stored())}
	record := &message.Record{Topic: "pending", Properties: message.Properties("").With(message.PropertyProducerGroup, "p")}
	more := Encode(PutTopic{Config: TopicSettings{Name: "pending", WriteQueues: 1}}).Timer(record, 5).Half(record)
	require.NoError(f, a.apply(nextEntry(final, more)))
	return commands, encodeState(final)
}

func nextEntry(s *replicaState, commands Commands) *store.Entry {
	data := append(be.AppendUint64([]byte{0}, uint64(s.Time+1)), commands...)
	return &store.Entry{Index: s.Index + 1, Term: s.Term, Data: data, Position: int64(s.Index) << 24}
}

// proposable leaves out what the broker refuses before it reaches the log: more
// queues than a topic may have, and names that are not text.
func proposable(commands []byte) bool {
	for f, rest, ok := nextFrame(commands); ok; f, rest, ok = nextFrame(rest) {
		var put PutTopic
		if f.kind() == kindPutTopic && json.Unmarshal(f.payload(), &put) == nil && max(put.Config.ReadQueues, put.Config.WriteQueues) > 64 {
			return false
		}
		if names, binary := map[kind]int{kindSequence: 16, kindRepeat: 24, kindOffset: 24}[f.kind()]; binary && len(f.payload()) >= names {
			split := min(uint64(len(f.payload())-names), be.Uint64(f.payload()[names-8:]))
			if !utf8.Valid(f.payload()[names:]) || !utf8.Valid(f.payload()[names:][:split]) {
				return false
			}
		}
	}
	return true
}

// FuzzCommands applies an entry of one well-framed command and any bytes. If that
// works, a replica that starts from a checkpoint of the result must stay in step.
func FuzzCommands(f *testing.F) {
	commands, start := everyKind(f)
	for i, c := range commands {
		f.Add(uint8(c.kind()), c.payload(), []byte(commands[(i+1)%len(commands)]))
	}
	f.Fuzz(func(t *testing.T, k uint8, payload, rest []byte) {
		first, at := Commands(nil).begin(kind(k))
		data := append(append(first, payload...).end(at), rest...)
		if !proposable(data) {
			return
		}
		state, err := decodeState(start)
		require.NoError(t, err)
		e, a := nextEntry(state, data), applier{replicaState: state, index: store.NewOpenIndex(state.Open.stored())}
		if fuzztest.Bounded(t, len(data), 0, func() { err = a.apply(e) }); err != nil {
			return
		}
		count, _ := data.Measure()
		require.Len(t, describeCommands(e, a.results), count)

		restored, err := decodeState(encodeState(state))
		require.NoError(t, err)
		e = nextEntry(state, Commands(slices.Concat(commands...)))
		a, b := applier{replicaState: state, index: a.index}, applier{replicaState: restored, index: store.NewOpenIndex(state.Open.stored())}
		require.NoError(t, a.apply(e))
		require.NoError(t, b.apply(e))
		require.Equal(t, a.results, b.results)
		require.Equal(t, string(encodeState(state)), string(encodeState(restored)))
	})
}

// FuzzCheckpoint covers the state in a checkpoint: a line of JSON, and the pending records.
func FuzzCheckpoint(f *testing.F) {
	_, state := everyKind(f)
	line := slices.Index(state, '\n')
	f.Add(state[:line], state[line+1:])
	f.Add([]byte("{}"), state[line+1:])
	f.Add([]byte("{}"), []byte{0xFE, 0xFF, 0xFF, 0xFF, 0x0F})
	f.Fuzz(func(t *testing.T, line, pending []byte) {
		var state *replicaState
		var err error
		data := slices.Concat(line, []byte{'\n'}, pending)
		if fuzztest.Bounded(t, len(data), 0, func() { state, err = decodeState(data) }); err != nil {
			return
		}
		again, err := decodeState(encodeState(state))
		require.NoError(t, err)
		require.Equal(t, string(encodeState(state)), string(encodeState(again)))
		count := 0
		state.Pending.timers.ascend(Handle{}, func(timer Timer) bool {
			found, ok := state.Pending.timers.get(timer.Handle)
			require.True(t, ok)
			require.Equal(t, timer, found)
			count++
			return true
		})
		require.Equal(t, state.Pending.Total().Timers+state.Pending.dropped.Timers, count)
	})
}
