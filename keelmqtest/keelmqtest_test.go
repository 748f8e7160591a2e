package keelmqtest_test

import (
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/keelmqtest"
	"github.com/keelmq/keelmq/node"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestKillAndRestart(t *testing.T) {
	ctx, cluster := t.Context(), keelmqtest.StartCluster(t)
	require.NoError(t, cluster.Client().CreateTopic(ctx, "kept", client.TopicSettings{}))
	first, err := cluster.KillLeader(ctx)
	require.NoError(t, err)
	second, err := cluster.KillLeader(ctx)
	require.NoError(t, err)
	assert.NotEqual(t, first, second)
	assert.ErrorContains(t, cluster.Kill(first), "not running")

	require.NoError(t, cluster.Restart(ctx, first, second))
	_, err = cluster.Client().TopicQueues(ctx, "kept")
	assert.NoError(t, err)
	assert.ErrorContains(t, cluster.Restart(ctx, first), "already running")
	assert.ErrorContains(t, cluster.Restart(ctx, "n9"), "no node")
}

func TestCloseRemovesTheData(t *testing.T) {
	var dir string
	cluster := keelmqtest.Start(t, func(o *node.Options) { dir = o.DataDir })
	require.DirExists(t, dir)
	require.NoError(t, cluster.Close())
	assert.NoDirExists(t, dir)
}

func TestRestartWaitsForAPortThatIsHeldBriefly(t *testing.T) {
	cluster := keelmqtest.Start(t)
	require.NoError(t, cluster.Kill("n0"))
	held, err := net.Listen("tcp", cluster.NameServers())
	require.NoError(t, err)
	time.AfterFunc(20*time.Millisecond, func() { held.Close() })
	assert.NoError(t, cluster.Restart(t.Context(), "n0"))
}

func TestBadOptionIsAnError(t *testing.T) {
	_, err := keelmqtest.New(t.Context(), 3, func(o *node.Options) { o.DelayLevels = nil })
	assert.ErrorContains(t, err, "delay-levels")
}

func BenchmarkStart(b *testing.B) {
	for name, size := range map[string]int{"one": 1, "three": 3} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				cluster, err := keelmqtest.New(b.Context(), size)
				require.NoError(b, err)
				b.StopTimer()
				require.NoError(b, cluster.Close())
				b.StartTimer()
			}
		})
	}
}
