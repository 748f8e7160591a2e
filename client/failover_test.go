package client_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/keelmqtest"
	"github.com/keelmq/keelmq/node"
	"github.com/keelmq/keelmq/remoting"
)

func setUpCluster(t *testing.T, options ...client.Option) *fixture {
	// A busy machine must not cause an election, and nothing may depend on the periodic refresh.
	cluster := keelmqtest.StartCluster(t, func(o *node.Options) { o.LeaderIdle = 2 * time.Second })
	return attach(t, cluster, 4, append(options, client.WithRefreshInterval(time.Hour))...)
}

func (f *fixture) leaderAddr() string {
	status := f.Status(f.ctx)
	require.Len(f, status.Groups, 1)
	return status.Groups[0].Addrs[0]
}

func TestApplicationDoesNotNoticeKilledLeaders(t *testing.T) {
	const keys = 17
	f := setUpCluster(t)
	p, handled := f.producer(client.WithBufferSize(20_000)), f.run(f.consumer(client.WithOrder()), nil)
	ctx, stop := context.WithCancel(f.ctx)
	var sender sync.WaitGroup
	sent := 0
	sender.Go(func() {
		for p.SendOneWay(ctx, keyed(sent, keys)) == nil {
			sent++
		}
	})
	progress := func() { f.await(handled, len(handled.all())+1000) }
	for range 3 {
		progress()
		killed, err := f.cluster.KillLeader(f.ctx)
		require.NoError(t, err)
		progress()
		require.NoError(t, f.cluster.Restart(f.ctx, killed))
	}
	stop()
	sender.Wait()
	require.NoError(t, p.Close())
	requireKeyOrder(t, f.read(topic), sent)
	requireKeyOrder(t, f.await(handled, sent), sent)
	assert.Empty(t, f.reports.all())
}

func TestSilentLeaderIsLeftOnceAnotherLeads(t *testing.T) {
	f := setUpCluster(t)
	p, handled := f.producer(), f.run(f.consumer(), nil)
	_, err := p.Send(f.ctx, text("before"))
	require.NoError(t, err)
	f.await(handled, 1)

	frozen := f.leaderAddr()
	f.tap.set(func(x *exchange) {
		if x.addr != frozen {
			x.forward()
		}
	})
	require.NoError(t, p.SendOneWay(f.ctx, text("after")))
	_, err = f.cluster.Client().TransferLeader(f.ctx, "broker-a", "")
	require.NoError(t, err)
	require.NoError(t, p.Flush(f.ctx))
	assert.Equal(t, []string{"before", "after"}, bodies(f.await(handled, 2)))
}

func TestUnreachableLeaderIsReachedThroughAFollower(t *testing.T) {
	f := setUpCluster(t, client.WithIdleTimeout(60*time.Millisecond))
	p := f.producer()
	_, err := p.Send(f.ctx, text("before"))
	require.NoError(t, err)
	leader := f.leaderAddr()
	f.tap.set(func(x *exchange) {
		if x.addr == leader {
			x.forwardThen(func(*remoting.Command) {})
		} else {
			x.forward()
		}
	})
	_, err = p.Send(f.ctx, text("after"))
	require.NoError(t, err)
	f.tap.set(nil)
	assert.ElementsMatch(t, []string{"before", "after"}, bodies(f.read(topic)))
}

func TestSlowLeaderIsKept(t *testing.T) {
	f := setUp(t, 1)
	p := f.producer()
	_, err := p.Send(f.ctx, text("connects"))
	require.NoError(t, err)
	leader := f.leaderAddr()
	dials := func() int {
		return len(slices.DeleteFunc(slices.Clone(f.tap.dials.all()), func(a string) bool { return a != leader }))
	}
	before := dials()
	f.tap.set(func(x *exchange) {
		if x.addr == leader {
			time.AfterFunc(time.Second, x.forward)
		} else {
			x.forward()
		}
	})
	_, err = p.Send(f.ctx, text("slow"))
	require.NoError(t, err)
	assert.Equal(t, before, dials())
}

func TestClientOutlivesARestart(t *testing.T) {
	f := setUp(t, 2)
	p, handled := f.producer(), f.run(f.consumer(), nil)
	_, err := p.Send(f.ctx, text("before"))
	require.NoError(t, err)
	killed, err := f.cluster.KillLeader(f.ctx)
	require.NoError(t, err)
	require.NoError(t, p.SendOneWay(f.ctx, text("during")))
	assert.Empty(t, f.Status(f.ctx).Groups)
	require.NoError(t, f.cluster.Restart(f.ctx, killed))
	require.NoError(t, p.Flush(f.ctx))
	assert.ElementsMatch(t, []string{"before", "during"}, bodies(f.await(handled, 2)))
}
