package housekeeping

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

const (
	interval = 10 * time.Second
	expiry   = 120 * time.Second
)

// lead runs one leadership on the fake clock, and returns when each member expired.
// Members in speaking heartbeat every 30 s.
func lead(length time.Duration, adopted, speaking []string) map[string]time.Duration {
	ctx, cancel := context.WithTimeout(context.Background(), length)
	defer cancel()
	tracker, start, expired := NewTracker[string, int](interval, expiry), time.Now(), map[string]time.Duration{}
	for _, name := range adopted {
		tracker.Adopt(name)
	}
	Every(ctx, interval, func() {
		for conn, name := range speaking {
			if time.Since(start)%(30*time.Second) == 0 {
				tracker.Touch(name, conn)
			}
		}
		gone, _ := tracker.Scan()
		for _, name := range gone {
			expired[name] = time.Since(start)
		}
	})
	return expired
}

func TestSilentMemberGoesAtTheFirstScanAfterItsExpiry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		expired := lead(time.Hour, []string{"alive", "silent"}, []string{"alive"})
		require.Equal(t, map[string]time.Duration{"silent": expiry + interval}, expired)
	})
}

func TestEachLeadershipStartsTheClocksAfreshAndScansEndWithIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for range 3 {
			require.Empty(t, lead(expiry+time.Second, []string{"quiet"}, nil))
			time.Sleep(time.Hour) // as a follower
		}
	})
}

func TestAPauseOfTheLeaderCountsAsOneScan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tracker := NewTracker[string, int](interval, expiry)
		tracker.Adopt("alive")
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour+3*interval)
		defer cancel()
		pause := time.Hour
		Every(ctx, interval, func() {
			time.Sleep(pause)
			pause = 0
			tracker.Scan()
		})
		require.True(t, tracker.Has("alive"))
	})
}

func TestConnections(t *testing.T) {
	tracker := NewTracker[string, int](interval, interval)
	require.True(t, tracker.Touch("a", 1))
	require.False(t, tracker.Touch("a", 2))
	tracker.Touch("b", 3)
	require.Empty(t, tracker.Closed(2))
	conn, _ := tracker.Conn("a")
	require.Equal(t, 1, conn)
	require.Equal(t, []string{"a"}, tracker.Closed(1))

	tracker.Detach(3)
	require.True(t, tracker.Has("b"), "a lost relay says nothing of its client")

	// A connection that also carries a live member stays open.
	tracker.Touch("b", 4)
	tracker.Touch("c", 5)
	tracker.Scan()
	tracker.Touch("d", 4)
	expired, unused := tracker.Scan()
	require.ElementsMatch(t, []string{"b", "c"}, expired)
	require.Equal(t, []int{5}, unused)
}
