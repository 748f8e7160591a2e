package raftlog

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/keelmq/keelmq/fsm"
)

func TestLanesGatherButKeepTheirOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		lanes := rapid.SliceOf(rapid.SampledFrom([]Lane{InOrder, 1, 1, 2, 2, 1 << 31})).Draw(t, "lanes")
		command := func(c fsm.Commands, i int) fsm.Commands { return c.CommitOffset("g", "t", 0, int64(i)) }
		b, results := newBatch(), make([]fsm.Result, len(lanes))
		var order []int // the submissions, as they lie in the entry
		for i, lane := range lanes {
			results[i].Offset = int64(i)
			require.NoError(t, b.add(lane, func(c fsm.Commands) fsm.Commands { return command(c, i) }, WaiterFunc(func(got []fsm.Result, _ error) {
				require.Equal(t, results[len(order):][:1], got)
				order = append(order, i)
			}), func(fsm.Commands, int64) error { return nil }))
		}
		b.arrange()
		data := b.encode(nil)
		require.True(t, b.answer(results, nil))
		require.Len(t, order, len(lanes))

		want := make(fsm.Commands, fsm.EntryHeaderSize)
		for at, i := range order {
			want = command(want, i)
			for _, later := range order[at+1:] {
				if later < i {
					require.NotEqual(t, lanes[i], lanes[later], "%d overtook %d in its lane", i, later)
					require.NotContains(t, lanes[later:i+1], InOrder, "%d overtook %d", i, later)
				} else if !slices.Contains(lanes[i:later+1], InOrder) {
					require.LessOrEqual(t, lanes[i], lanes[later], "lanes are not gathered")
				}
			}
		}
		require.Equal(t, []byte(want), data)
	})
}
