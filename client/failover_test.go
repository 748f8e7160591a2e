package client_test

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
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

func TestLeavingIsRetried(t *testing.T) {
	f := setUp(t, 1)
	c := f.consumer()
	var tries atomic.Int32
	f.tap.set(func(x *exchange) {
		if x.Code == remoting.UnregisterClient && tries.Add(1) == 1 {
			x.refuse(remoting.ServiceNotAvailable)
		} else {
			x.forward()
		}
	})
	require.NoError(t, c.Close())
	assert.EqualValues(t, 2, tries.Load())
}

func TestKeysStayPutWhileOneOfTwoGroupsIsDown(t *testing.T) {
	const keys = 20
	t.Parallel()
	first := keelmqtest.Start(t)
	second := keelmqtest.Start(t, func(o *node.Options) { o.BrokerName, o.Namesrv = "broker-b", []string{first.NameServers()} })
	groupsAre := func(count int) func() bool {
		return func() bool {
			brokers, err := first.Client().Brokers(t.Context())
			return err == nil && len(brokers) == count
		}
	}
	require.Eventually(t, groupsAre(2), patience, tick)
	f := attach(t, first, 2, client.WithRefreshInterval(10*time.Millisecond))
	var lookups atomic.Int32
	f.tap.set(func(x *exchange) {
		if x.Code == remoting.GetRoute {
			lookups.Add(1)
		}
		x.forward()
	})
	p, sent := f.producer(), 0
	sendRound := func() {
		for range keys {
			assert.NoError(t, p.SendOneWay(f.ctx, keyed(sent, keys)))
			sent++
		}
	}
	sendRound()
	require.NoError(t, p.Flush(f.ctx))

	require.NoError(t, second.Kill("n0"))
	f.eventually(groupsAre(1), "the group to leave the route")
	before := lookups.Load()
	f.eventually(func() bool {
		sendRound()
		return lookups.Load() > before+2
	}, "the producer to see that")
	r, err := p.Send(f.ctx, text("unkeyed"))
	require.NoError(t, err)
	assert.Equal(t, "broker-a", r.Queue.BrokerName)

	require.NoError(t, second.Restart(f.ctx, "n0"))
	require.NoError(t, p.Close())
	f.eventually(groupsAre(2), "the group to return")
	stored := slices.DeleteFunc(f.read(topic), func(d *client.Delivery) bool { return d.OrderKey == "" })
	requireKeyOrder(t, stored, sent)
	queueOf := map[string]client.Queue{}
	for _, d := range stored {
		require.Equal(t, cmp.Or(queueOf[d.OrderKey], d.Queue), d.Queue)
		queueOf[d.OrderKey] = d.Queue
	}
}
