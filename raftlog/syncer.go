package raftlog

import (
	"fmt"
	"time"

	"github.com/keelmq/keelmq/store"
)

// syncer makes the log durable. An fsync that fails stops the node.
type syncer struct {
	life  *lifetime
	log   *store.Store
	stats *stats

	// unsynced wakes run.
	unsynced chan struct{}
}

func (s *syncer) sync() error {
	last := s.log.Last().Index
	if s.log.Synced() >= last {
		return nil
	}
	start := time.Now()
	if err := s.log.Sync(last); err != nil {
		return s.life.fail(fmt.Errorf("syncing the log: %w", err))
	}
	s.stats.fsync.Observe(time.Since(start).Seconds())
	return nil
}

// run does the leader's fsyncs beside replication.
func (s *syncer) run() {
	for {
		select {
		case <-s.unsynced:
			if err := s.sync(); err != nil {
				return
			}
		case <-s.life.ctx.Done():
			return
		}
	}
}
