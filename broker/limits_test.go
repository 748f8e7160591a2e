package broker

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/fsm"
)

func TestAQuotaCountsOnlyWhenItSeemsFull(t *testing.T) {
	q := &quota{limit: 10, full: errors.New("full")}
	applied, inFlight, counts := 4, 0, 0
	take := func(n, used int) error {
		err := q.take(n, func(settle bool) (int, error) {
			if counts++; settle {
				applied, inFlight = applied+inFlight, 0
			}
			return applied, nil
		})
		if err == nil {
			inFlight += used
		}
		return err
	}
	require.NoError(t, take(3, 1))
	require.NoError(t, take(3, 3))
	require.Equal(t, 1, counts)
	require.NoError(t, take(2, 2), "the first took less than it asked for")
	require.ErrorIs(t, take(1, 1), q.full)
	require.Equal(t, 10, applied)
	require.NoError(t, take(0, 0), "what adds nothing is never refused")
	applied--
	require.Eventually(t, func() bool { return take(1, 1) == nil }, time.Minute, time.Millisecond)
}

func TestPlacesAreOffsetsLocksAndTopics(t *testing.T) {
	g := &fsm.Group{
		Since:   map[string]uint64{"a": 1, "b": 1},
		Offsets: map[string]map[int32]int64{"a": {0: 1, 1: 1}, "b": {0: 1}},
		Locks:   map[string]map[int32]fsm.Holder{"a": {0: {}}},
	}
	require.Equal(t, 12, countPlaces(&fsm.State{Groups: map[string]*fsm.Group{"g": g, "h": g}}))
}

func TestALineAlternatesBetweenTheOldestAndTheFirst(t *testing.T) {
	var l line
	turns := map[int64]chan struct{}{}
	for _, born := range []int64{9, 8, 7, 6, 2, 1} {
		turns[born] = l.join(born)
	}
	l.leave(turns[7]) // before its turn
	for _, born := range []int64{9, 1, 8, 2, 6} {
		select {
		case <-turns[born]:
			l.leave(turns[born])
		default:
			t.Fatalf("it is not the turn of %d", born)
		}
	}
	require.False(t, l.busy.Load())
}
