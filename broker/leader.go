package broker

import (
	"sync"

	"github.com/keelmq/keelmq/raftlog"
)

// Leader is the subjects that last for one leadership.
type Leader struct {
	// jobs is the background work. Each returns when the leadership ends.
	jobs []func()
}

// newLeader must not wait for the log.
func (b *Broker) newLeader(lead *raftlog.Leadership) *Leader {
	l := &Leader{}
	return l
}

func (l *Leader) run() {
	var wg sync.WaitGroup
	defer wg.Wait()
	for _, job := range l.jobs {
		wg.Go(job)
	}
}
