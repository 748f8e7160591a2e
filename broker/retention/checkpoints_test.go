package retention_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/broker"
	"github.com/keelmq/keelmq/broker/brokertest"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/store"
)

const segmentSize = 64 << 10

// fill writes about this many segments, beside a state whose checkpoint is a fifth of one.
func fill(t *testing.T, b *brokertest.Broker, segments int) {
	require.NoError(t, b.Lead.Change(fsm.PutTopic{Config: fsm.TopicSettings{Name: "t", ReadQueues: 200, WriteQueues: 200}}))
	for range segments {
		_, err := b.Lead.Do(fsm.Commands{}.Append(&message.Record{Topic: "t", Body: make([]byte, segmentSize)}))
		require.NoError(t, err)
	}
}

// files returns the number and the size of the files of some kinds.
func files(b *brokertest.Broker, kinds ...store.FileKind) (count int, size int64) {
	for _, kind := range kinds {
		paths, _ := filepath.Glob(filepath.Join(b.Dir(), fmt.Sprint("*.", kind)))
		for _, path := range paths {
			if info, err := os.Stat(path); err == nil {
				count, size = count+1, size+info.Size()
			}
		}
	}
	return count, size
}

// requireBase requires a whole checkpoint at the start of the log. Retention may move that start during a read.
func requireBase(t *testing.T, b *brokertest.Broker) {
	t.Helper()
	for {
		first := b.Replica.Log().First()
		_, _, err := b.Replica.BaseHead()
		if b.Replica.Log().First() == first {
			require.NoError(t, err)
			return
		}
	}
}

func TestFewCheckpointsAreKeptAndEveryMessageStays(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t, func(o *broker.Options) { o.SegmentSize = segmentSize })
	fill(t, b, 120)
	b.Eventually(func() bool {
		count, _ := files(b, store.KindCheckpoint)
		return count <= 10
	}, "checkpoints are pruned")
	segments, _ := files(b, store.KindSegment)
	require.Greater(t, segments, 20)

	b.Restart()
	for offset := range int64(120) {
		_, err := b.Replica.Records().InQueue("t", 0, offset)
		require.NoError(t, err)
	}
}

func TestEveryFileCountsTowardsTheSize(t *testing.T) {
	t.Parallel()
	const limit = 4 << 20
	b := brokertest.Start(t, func(o *broker.Options) { o.SegmentSize, o.RetentionSize = segmentSize, limit })
	fill(t, b, 150)
	b.Eventually(func() bool {
		_, size := files(b, store.KindSegment, store.KindIndex, store.KindCheckpoint)
		return size <= limit+limit/6 // the oldest segment, and the zeros after the newest
	}, "the folder is within its limit")
	_, size := files(b, store.KindSegment)
	require.GreaterOrEqual(t, size, int64(limit/2))
	requireBase(t, b)
}

func TestSpansExpireByAge(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t, func(o *broker.Options) { o.SegmentSize, o.Retention = segmentSize, 2*time.Second })
	fill(t, b, 60)
	b.Eventually(func() bool {
		count, _ := files(b, store.KindSegment, store.KindIndex, store.KindCheckpoint)
		return count == 2
	}, "only the base and the open segment are left")
}
