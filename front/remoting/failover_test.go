package remotingfront_test

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/node"
	"github.com/keelmq/keelmq/remoting"
)

func restartMembers(c *testCluster) {
	for name := range c.nodes {
		require.NoError(c.t, c.Kill(name))
	}
	require.NoError(c.t, c.Restart(c.ctx(), "n0", "n1", "n2"))
}

// replaceMembers wipes a node, and makes it the leader once it is back.
func replaceMembers(c *testCluster) {
	name := c.follower()
	require.NoError(c.t, c.Kill(name))
	require.NoError(c.t, os.RemoveAll(c.nodes[name].DataDir))
	require.NoError(c.t, c.Restart(c.ctx(), name))
	k := c.dial(name)
	c.until("the new node leads", func() bool {
		return k.call(remoting.TransferLeader, nil, "to", name).Err() == nil && c.leader() == name
	})
}

func TestEveryKindOfMessageKeepsItsGuarantees(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		expire  bool
		disrupt func(*testCluster)
	}{
		"failover":              {false, (*testCluster).killLeader},
		"restart":               {false, restartMembers},
		"replacement":           {false, replaceMembers},
		"retention":             {true, func(*testCluster) {}},
		"retention and restart": {true, restartMembers},
		"retention and wipe":    {true, replaceMembers},
	} {
		t.Run(name, func(t *testing.T) {
			c := startCluster(t, 3, func(o *node.Options) {
				o.DelayLevels, o.LockLifetime = []time.Duration{time.Second, 30 * oneDay}, time.Hour
				if tc.expire {
					o.RetentionSize = 256 << 10
				}
			})
			k := c.dial(c.follower())
			require.True(t, k.lock(remoting.LockQueues, "a"))
			plain := k.send("plain", "KEYS=k1 k2", "UNIQ_KEY=U1")
			k.sendBack(plain.position, 0)
			k.send("fired", "DELAY=1")
			k.send("level", "DELAY=18")
			k.send("year", fmt.Sprint("TIMER_DELIVER_MS=", c.clock.Load()+(365*oneDay).Milliseconds()))
			recalled := k.send("recalled", "TIMER_DELAY_SEC=100")
			early, committed, rolledBack, checked := k.half("early"), k.half("committed"), k.half("rolled back"), k.half("checked")
			k.decide(early, message.SysRollback)
			c.pass(2 * time.Second)
			want := []string{"plain", "fired"}
			k.holds(ordersTopic, want...)

			if tc.expire {
				k.outliveRetention()
				k.outliveRetention() // what was carried forward is carried again
				want = nil
			}
			tc.disrupt(c)
			k = c.dial(c.leader())

			require.False(t, k.lock(remoting.LockQueues, "b"))
			require.True(t, k.lock(remoting.LockQueues, "a"))
			for _, key := range []string{"k2", "U1"} {
				found := k.call(remoting.QueryMessage, nil, "topic", ordersTopic, "key", key, "maxNum", 32, "beginTimestamp", 0, "endTimestamp", 1<<62)
				require.Equal(t, want[:min(len(want), 1)], bodiesOf(k.decode(found.Body)))
			}
			require.Equal(t, tc.expire, k.call(remoting.ViewMessageByID, nil, "offset", plain.position).Err() != nil)

			require.Equal(t, remoting.Success, k.recall(recalled.handle))
			require.Equal(t, remoting.QueryNotFound, k.recall(recalled.handle))
			k.decide(early, message.SysCommit)
			k.decide(committed, message.SysCommit, message.SysCommit, message.SysRollback)
			k.decide(rolledBack, message.SysRollback, message.SysCommit)
			k.beProducer("p")
			c.pass(4 * time.Second)
			require.Equal(t, checked, k.nextCheck().Position)
			k.decide(checked, message.SysCommit)
			k.settleTimers()
			want = append(want, "committed", "checked")
			k.holds(ordersTopic, want...)
			k.holds("%RETRY%" + shopGroup)

			c.pass(365 * oneDay)
			k.settleTimers()
			k.holds(ordersTopic, append(want, "level", "year")...)
			require.EqualValues(t, 1, k.holds("%RETRY%"+shopGroup, "plain")[0].ReconsumeTimes)
		})
	}
}

func TestLockExpiresAcrossFailover(t *testing.T) {
	const lifetime = time.Second
	c := startCluster(t, 3, func(o *node.Options) { o.LockLifetime = lifetime })
	k := c.dial(c.follower())
	granted := time.Now()
	require.True(t, k.lock(remoting.LockQueues, "a"))
	c.pass(oneDay) // the wall clock has no say
	c.killLeader()
	k.lock(remoting.UnlockQueues, "b")
	c.until("the lock expires", func() bool { return k.lock(remoting.LockQueues, "b") })
	require.GreaterOrEqual(t, time.Since(granted), lifetime)
}

func TestStoppedGroupReadsNewQueuesInFull(t *testing.T) {
	c := startCluster(t, 3, func(o *node.Options) { o.RetentionSize = 256 << 10 })
	k := c.dial(c.follower())
	k.join("a", remoting.Clustering, remoting.Subscription{Topic: ordersTopic})
	k.must(remoting.UnregisterClient, nil, "clientID", "a", "consumerGroup", shopGroup)
	k.putTopic(ordersTopic, 2)
	send := func() { k.must(remoting.SendMessageV2, []byte("m"), "b", ordersTopic, "e", 1, "f", 0, "g", 0, "h", 0) }
	send()
	require.Zero(t, k.offset(remoting.QueryConsumerOffset, ordersTopic, 1))

	// Once something has expired, RocketMQ's rule would send the group to the end.
	k.outliveRetention()
	send()
	c.killLeader()
	require.EqualValues(t, 1, k.offset(remoting.QueryConsumerOffset, ordersTopic, 1))
	require.EqualValues(t, 2, k.offset(remoting.GetMaxOffset, ordersTopic, 1))
	stranger := k.call(remoting.QueryConsumerOffset, nil, "topic", ordersTopic, "queueId", 1, "consumerGroup", "other")
	require.Equal(t, remoting.QueryNotFound, stranger.Code)
}

func TestTimersBeyondTheRetentionSizeLeaveMessagesAlone(t *testing.T) {
	c := startCluster(t, 1, func(o *node.Options) { o.RetentionSize = 256 << 10 })
	k := c.dial("n0")
	k.putTopic("filler", 1)
	fill := func(count int, topic string, properties ...string) {
		for range count {
			k.must(remoting.SendMessageV2, make([]byte, 16<<10), sendFields(topic, properties...)...)
		}
	}
	fill(20, "filler")
	fill(40, ordersTopic, "DELAY=18")
	fill(10, "filler")
	c.until("retention passes", func() bool { return k.offset(remoting.GetMinOffset, "filler", 0) > 10 })
	require.LessOrEqual(t, k.offset(remoting.GetMinOffset, "filler", 0), int64(22), "the 128 KiB that are left for segments hold 8 of the 30")
	c.pass(3 * time.Hour)
	k.settleTimers()
	require.EqualValues(t, 40, k.offset(remoting.GetMaxOffset, ordersTopic, 0))
}
