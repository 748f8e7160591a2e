package remoting

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAFullPoolAlternatesBetweenSmallAndOldFrames(t *testing.T) {
	p := &pool{limit: 10}
	newAccount := func() *account { return &account{conn: NewConn(nil)} }
	require.True(t, p.take(newAccount(), 10))
	overdrawn := newAccount()
	require.True(t, p.take(overdrawn, 9))

	served := make(chan int)
	for i, size := range []int{8, 7, 6, 2, 1} {
		go func() {
			a := newAccount()
			p.take(a, size)
			served <- size
			p.take(a, 0)
		}()
		require.Eventually(t, func() bool {
			p.mu.Lock()
			defer p.mu.Unlock()
			return len(p.waiting) > i
		}, 30*time.Second, time.Millisecond)
	}
	p.take(overdrawn, 0)
	require.Equal(t, []int{1, 8, 2, 7, 6}, []int{<-served, <-served, <-served, <-served, <-served})
}
