package raftlog

import (
	"time"

	"github.com/keelmq/keelmq/fsm"
)

// maxServingStep is the most that passes between two looks at the serving time. A
// longer gap means that the process was frozen, and served nobody.
const maxServingStep = 2 * time.Second

// stopwatch measures a leadership's serving time that is not in the log yet.
type stopwatch struct {
	looked   time.Time
	unlogged time.Duration
}

func (s *stopwatch) read() time.Duration {
	now := time.Now()
	if !s.looked.IsZero() {
		s.unlogged += min(now.Sub(s.looked), maxServingStep)
	}
	s.looked = now
	return s.unlogged
}

// take returns the whole milliseconds, for the next entry.
func (s *stopwatch) take() time.Duration {
	taken := s.read().Truncate(time.Millisecond)
	s.unlogged -= taken
	return taken
}

// Unlogged returns how far the serving time is ahead of the log's. The caller must ask
// at least once a second for the clock to run while the log is idle.
func (l *Leadership) Unlogged() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.served.read()
}

// LogServingTime writes an entry, so that the serving time so far outlives this leadership.
func (l *Leadership) LogServingTime() error {
	_, err := l.Do(fsm.Commands{}.Elapse(0))
	return err
}
