package housekeeping

import (
	"sync"
	"time"
)

// Pacer merges bursts of requests for one job, by key. The zero value is ready.
type Pacer struct {
	mu sync.Mutex
	// asked has the keys that are running or resting, and whether each was asked for since its run began.
	asked map[string]bool
}

// Do sees to it that a run of job begins after the call: at once, unless the key's
// last run is under way or the rest that it returned has not passed.
func (p *Pacer) Do(key string, job func() (rest time.Duration)) {
	p.mu.Lock()
	if p.asked == nil {
		p.asked = map[string]bool{}
	}
	_, busy := p.asked[key]
	p.asked[key] = busy
	p.mu.Unlock()
	if busy {
		return
	}
	time.AfterFunc(job(), func() {
		p.mu.Lock()
		again := p.asked[key]
		delete(p.asked, key)
		p.mu.Unlock()
		if again {
			p.Do(key, job)
		}
	})
}
