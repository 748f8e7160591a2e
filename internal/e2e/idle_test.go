package e2e

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/keelmqtest"
	"github.com/keelmq/keelmq/node"
)

type countedConn struct {
	net.Conn
	writes *atomic.Int64
}

func (c countedConn) Write(data []byte) (int, error) {
	c.writes.Add(1)
	return c.Conn.Write(data)
}

// The clients' and the leader's intervals are short, so that the watch covers many heartbeats, rebalances, commits and scans.
func TestIdleConsumersAndTheConsolesQuestionsWriteNothing(t *testing.T) {
	const consumers, interval, watchedWrites = 10, 50 * time.Millisecond, 1500
	t.Parallel()
	cluster := keelmqtest.Start(t, func(o *node.Options) { o.ScanInterval = interval })
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	admin := cluster.Client()
	require.NoError(t, admin.CreateTopic(ctx, "quiet", client.TopicSettings{Queues: consumers}))
	var writes atomic.Int64
	sdk, err := client.Connect(ctx, cluster.NameServers(), client.WithRefreshInterval(interval),
		client.WithDialer(func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, addr)
			if err != nil {
				return nil, err
			}
			return countedConn{conn, &writes}, nil
		}))
	require.NoError(t, err)
	defer sdk.Close()
	for range consumers {
		consumer, err := sdk.NewConsumer(ctx, "idle", "quiet", client.WithCommitInterval(interval))
		require.NoError(t, err)
		go func() { _ = consumer.Run(ctx, func(context.Context, *client.Delivery) error { return nil }) }()
	}

	// The watch starts again with each entry, so it ends only once the group has settled.
	last, since := uint64(0), int64(0)
	for writes.Load()-since < watchedWrites {
		require.NoError(t, ctx.Err(), "the log never rests")
		time.Sleep(interval)
		_, overview := admin.Overview(ctx, "broker-a")
		_, groups := admin.Groups(ctx)
		_, group := admin.Group(ctx, "idle")
		_, queues := admin.TopicQueues(ctx, "quiet")
		_, pending := admin.Pending(ctx, 10)
		log, err := admin.LogRange(ctx, "broker-a")
		require.NoError(t, errors.Join(overview, groups, group, queues, pending, err), "at entry %d", last)
		if log.Last != last {
			last, since = log.Last, writes.Load()
		}
	}
	parts, err := admin.Group(ctx, "idle")
	require.NoError(t, err)
	require.Equal(t, consumers, parts[0].Members)
}
