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
	views *viewer

	// unsynced wakes run.
	unsynced chan struct{}
}

func (s *syncer) sync() error { return s.syncTo(s.log.Last().Index) }

// syncTo returns at once if an earlier fsync has covered the entry.
func (s *syncer) syncTo(index uint64) error {
	if s.log.Synced() >= index {
		return nil
	}
	start := time.Now()
	if err := s.log.Sync(index); err != nil {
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
			if l := s.views.current().Leadership; l != nil {
				l.synced()
			}
		case <-s.life.ctx.Done():
			return
		}
	}
}
