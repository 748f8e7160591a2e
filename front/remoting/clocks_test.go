package remotingfront_test

import (
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/node"
	"github.com/keelmq/keelmq/remoting"
)

// clocks gives each node a running wall clock that a test can set off.
type clocks map[string]*atomic.Int64

func newClocks() clocks {
	return clocks{"n0": new(atomic.Int64), "n1": new(atomic.Int64), "n2": new(atomic.Int64)}
}

func (c clocks) option(o *node.Options) {
	offset := c[o.ID]
	o.Clock = func() time.Time { return time.Now().Add(time.Duration(offset.Load())) }
}

func (c clocks) set(offset time.Duration, names ...string) {
	for _, name := range names {
		c[name].Store(int64(offset))
	}
}

func (c *testCluster) names() []string { return slices.Sorted(maps.Keys(c.nodes)) }

func (k *rawConn) status() (status remoting.NodeStatus) {
	require.NoError(k.t, remoting.Unmarshal(k.must(remoting.GetStatus, nil).Body, &status))
	return status
}

func (k *rawConn) makeLeader(name string) {
	k.until(name+" leads", func() bool {
		return k.call(remoting.TransferLeader, nil, "to", name).Err() == nil && k.leader() == name
	})
}

// awaitTimer returns after a timer of this length has fired, by when retention has looked at the log.
func (k *rawConn) awaitTimer(delay time.Duration) {
	k.putTopic("marks", 1)
	before, sent := k.offset(remoting.GetMaxOffset, "marks", 0), time.Now()
	k.must(remoting.SendMessageV2, []byte("mark"), sendFields("marks", fmt.Sprint("TIMER_DELAY_MS=", delay.Milliseconds()))...)
	k.until("a timer fires", func() bool { return k.offset(remoting.GetMaxOffset, "marks", 0) > before })
	require.GreaterOrEqual(k.t, time.Since(sent), delay)
}

func TestOneWrongClockChangesNothing(t *testing.T) {
	t.Parallel()
	for name, skew := range map[string]time.Duration{"ahead": 4 * oneDay, "behind": -4 * oneDay} {
		t.Run(name, func(t *testing.T) {
			wall := newClocks()
			c := startCluster(t, 3, wall.option, func(o *node.Options) { o.Retention = 3 * oneDay })
			wrong, first := c.follower(), c.leader()
			k := c.dial(wrong)
			k.send("unread")
			k.send("in an hour", "TIMER_DELAY_SEC=3600")

			wall.set(skew, wrong)
			k.makeLeader(wrong)
			c.until("the skew shows", func() bool {
				i := slices.IndexFunc(k.status().Members, func(m remoting.MemberStatus) bool { return m.Name == wrong })
				return (k.status().Members[i].ClockSkew() - skew).Abs() < time.Minute
			})
			c.until("the log names the member", func() bool { return containsAll(c.logged(), "clock is skewed", "member="+wrong) })
			k.awaitTimer(600 * time.Millisecond)
			k.send("with three clocks")

			// The two that are left disagree, also after they have restarted.
			require.NoError(t, c.Kill(first))
			rest := slices.DeleteFunc(c.names(), func(name string) bool { return name == first })
			for _, name := range rest {
				require.NoError(t, c.Kill(name))
			}
			require.NoError(t, c.Restart(c.ctx(), rest...))
			k = c.dial(wrong)
			k.makeLeader(wrong)
			k.awaitTimer(600 * time.Millisecond)
			k.send("with two clocks")
			for _, record := range k.holds(ordersTopic, "unread", "with three clocks", "with two clocks") {
				require.WithinDuration(t, time.Now(), time.UnixMilli(record.StoreTime), time.Hour)
			}
		})
	}
}

func TestWallClocksAndDowntimeDoNotAgeMessages(t *testing.T) {
	wall := newClocks()
	c := startCluster(t, 3, wall.option, func(o *node.Options) { o.Retention = 3 * oneDay })
	k := c.dial(c.leader())
	k.send("unread")
	k.putTopic("filler", 1)
	for range 3 { // so that it is in a sealed segment
		k.must(remoting.SendMessageV2, make([]byte, 48<<10), sendFields("filler")...)
	}
	wall.set(4*oneDay, c.names()...)
	k.awaitTimer(0)
	wall.set(400*oneDay, c.names()...)
	restartMembers(c)
	k = c.dial(c.leader())
	k.awaitTimer(time.Second)
	k.holds(ordersTopic, "unread")
}

func TestRetentionRunsWhileWallClocksGoBack(t *testing.T) {
	const retention = 2 * time.Second
	wall := newClocks()
	c := startCluster(t, 3, wall.option, func(o *node.Options) { o.Retention = retention })
	k := c.dial(c.follower())
	sent := time.Now()
	k.send("expires")
	wall.set(-400*oneDay, c.names()...)
	c.killLeader()
	c.until("it expires", func() bool { return k.offset(remoting.GetMinOffset, ordersTopic, 0) == 1 })
	require.Greater(t, time.Since(sent), retention)
}

func TestReadsWriteNothing(t *testing.T) {
	c := startCluster(t, 3)
	k := c.dial(c.follower())
	c.until("every node is listed", func() bool {
		return !slices.ContainsFunc(k.status().Members, func(m remoting.MemberStatus) bool { return m.BrokerAddr == "" })
	})
	before := k.status().LastIndex
	for range 100 {
		require.Zero(t, k.offset(remoting.GetMaxOffset, ordersTopic, 0))
	}
	require.Equal(t, before, k.status().LastIndex)
}
