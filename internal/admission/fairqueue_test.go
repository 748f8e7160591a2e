package admission

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// await returns once so many claims wait in q.
func await(t *testing.T, q *fairQueue, claims int) {
	require.Eventually(t, func() bool {
		q.mu.Lock()
		defer q.mu.Unlock()
		return len(q.waiting) == claims
	}, 30*time.Second, time.Millisecond)
}

func TestAFullQueueAlternatesBetweenSmallAndOldClaims(t *testing.T) {
	q := &fairQueue{limit: 10}
	require.True(t, q.take(new(holder), 10, nil, nil))
	overdrawn := new(holder)
	require.True(t, q.take(overdrawn, 9, nil, nil))

	served := make(chan int)
	for i, size := range []int{8, 7, 6, 2, 1} {
		go func() {
			h := new(holder)
			q.take(h, size, nil, nil)
			served <- size
			q.release(h)
		}()
		await(t, q, i+1)
	}
	q.release(overdrawn)
	require.Equal(t, []int{1, 8, 2, 7, 6}, []int{<-served, <-served, <-served, <-served, <-served})
}

func TestEqualClaimsAlternateBetweenTheFirstAndTheMostSenior(t *testing.T) {
	var q fairQueue
	first := new(holder)
	require.True(t, q.take(first, 1, nil, nil))

	served, closed := make(chan int64), map[int64]chan struct{}{}
	for i, rank := range []int64{9, 8, 7, 6, 2, 1} {
		h, gone := &holder{rank: rank}, make(chan struct{})
		closed[rank] = gone
		go func() {
			defer q.release(h)
			if q.take(h, 1, gone, nil) {
				served <- rank
			}
		}()
		await(t, &q, i+1)
	}
	close(closed[7])
	await(t, &q, 5)
	q.release(first)
	require.Equal(t, []int64{9, 1, 8, 2, 6}, []int64{<-served, <-served, <-served, <-served, <-served})
	require.Eventually(t, func() bool { return !q.busy.Load() }, 30*time.Second, time.Millisecond)
}
