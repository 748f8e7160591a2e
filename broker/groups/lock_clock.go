package groups

import (
	"sync"
	"time"

	"github.com/keelmq/keelmq/fsm"
)

const samplesPerLifetime = 60

// LockClock is how far a replica had got at each recent moment of its own monotonic clock.
// Every node keeps one, so a new leader knows which locks are surely older than their
// lifetime without trusting any wall clock.
type LockClock struct {
	replica  *fsm.Replica
	lifetime time.Duration

	mu      sync.Mutex
	samples []sample
}

type sample struct {
	at      time.Time
	applied uint64
}

// NewLockClock returns a node's clock for locks that last for lifetime. The caller must call Run.
func NewLockClock(replica *fsm.Replica, lifetime time.Duration) *LockClock {
	return &LockClock{replica: replica, lifetime: lifetime}
}

// Run takes samples until done is closed.
func (c *LockClock) Run(done <-chan struct{}) {
	tick := time.NewTicker(c.lifetime / samplesPerLifetime)
	defer tick.Stop()
	for {
		c.sample()
		select {
		case <-tick.C:
		case <-done:
			return
		}
	}
}

func (c *LockClock) sample() {
	applied := c.replica.Applied() // before the time is read, so that it is no later
	c.mu.Lock()
	defer c.mu.Unlock()
	c.samples = append(c.samples, sample{time.Now(), applied})
	for len(c.samples) > 1 && time.Since(c.samples[1].at) >= c.lifetime {
		c.samples = c.samples[1:]
	}
}

// expiredIndex returns an index that was applied at least a lock's lifetime ago.
func (c *LockClock) expiredIndex() uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.samples) == 0 || time.Since(c.samples[0].at) < c.lifetime {
		return 0
	}
	return c.samples[0].applied
}

// sampledIndex returns how far the replica had got at the last sample.
func (c *LockClock) sampledIndex() uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.samples) == 0 {
		return 0
	}
	return c.samples[len(c.samples)-1].applied
}
