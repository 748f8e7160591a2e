package repair_test

import (
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/raftlog"
	"github.com/keelmq/keelmq/store"
)

// indexReads notes which indexes are opened. On an idle node only the scrub does that.
type indexReads struct {
	store.FS
	mu    sync.Mutex
	names []string
}

func (r *indexReads) OpenFile(path string, flag int) (store.File, error) {
	if filepath.Ext(path) == ".idx" && flag == os.O_RDONLY {
		r.mu.Lock()
		r.names = append(r.names, path)
		r.mu.Unlock()
	}
	return r.FS.OpenFile(path, flag)
}

func (r *indexReads) await(t *testing.T, count int) (names []string) {
	eventually(t, "the scrub has read that many", func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		names = slices.Clone(r.names)
		return len(names) >= count
	})
	return names
}

func TestScrubIsSpreadOverItsIntervalAndResumes(t *testing.T) {
	const interval = 2 * time.Second
	c := startCluster(t, 1, func(o *raftlog.Options) { o.Peers = nil })
	m := c.nodes[0]
	c.send(16, 30<<10)
	m.stop()
	indexes := m.files(store.KindIndex)
	slices.Reverse(indexes)

	reads := &indexReads{FS: store.OS{}}
	c.tune, c.scrubInterval = func(o *raftlog.Options) { o.Peers, o.FS = nil, reads }, interval
	start := time.Now()
	m.start()
	reads.await(t, 4)
	require.Greater(t, time.Since(start), interval/4, "it read half of the log at once")
	m.stop()
	before := reads.await(t, 4)
	m.start()
	after := slices.Compact(reads.await(t, len(indexes)+1)) // the stop may have cut one short
	require.Equal(t, indexes, after[:len(indexes)], "it had read %d before the restart", len(before))
}
