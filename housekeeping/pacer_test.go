package housekeeping

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestPacerMergesABurstAndLosesNoRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p Pacer
		var mu sync.Mutex
		start, runs := time.Now(), map[string][]time.Duration{}
		ask := func(key string) {
			p.Do(key, func() time.Duration {
				mu.Lock()
				defer mu.Unlock()
				runs[key] = append(runs[key], time.Since(start))
				return time.Second
			})
		}
		for range 5 {
			ask("burst")
			time.Sleep(300 * time.Millisecond)
		}
		ask("lone")
		time.Sleep(time.Minute)

		mu.Lock()
		defer mu.Unlock()
		require.Equal(t, map[string][]time.Duration{"burst": {0, time.Second, 2 * time.Second}, "lone": {1500 * time.Millisecond}}, runs)
		p.mu.Lock()
		defer p.mu.Unlock()
		require.Empty(t, p.asked)
	})
}
