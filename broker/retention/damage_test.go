package retention_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/broker"
	"github.com/keelmq/keelmq/broker/brokertest"
	"github.com/keelmq/keelmq/store"
)

func TestRetentionPassesACheckpointBeyondRepair(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t, func(o *broker.Options) { o.SegmentSize, o.Retention = segmentSize, 3*time.Second })
	fill(t, b, 2)
	require.NoError(t, b.Lead.Roll())
	open := b.Replica.Layout().Open.First
	newest := filepath.Join(b.Dir(), store.LogFile{Kind: store.KindCheckpoint, First: open}.Name())
	b.Eventually(func() bool { return os.Truncate(newest, 100) == nil }, "the newest checkpoint is damaged")

	b.Eventually(func() bool { return b.Replica.Log().First() >= open }, "retention takes the messages")
	requireBase(t, b)
}
