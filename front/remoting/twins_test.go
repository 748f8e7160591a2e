package remotingfront_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/remoting"
)

const twinsWarning = "two processes use one client ID"

// beatAs sends the heartbeat of a process that subscribed at a time.
func (k *rawConn) beatAs(id string, subscribed int64) {
	k.join(id, remoting.Clustering, remoting.Subscription{Topic: ordersTopic, Expression: "*", Version: subscribed})
}

func (c *testCluster) twins() string {
	parts, err := c.Client().Group(c.ctx(), shopGroup)
	require.NoError(c.t, err)
	return parts[0].Twins
}

func TestTwoProcessesWithOneClientIDAreReported(t *testing.T) {
	c := startCluster(t, 3, withMetrics(t))
	follower := c.follower()
	first, second := c.dial(follower), c.dial(follower)
	first.beatAs("twin", 1)
	second.beatAs("twin", 1)
	require.Empty(t, c.twins(), "so far, it may have reconnected")
	first.read(ordersTopic)
	require.Contains(t, c.twins(), `both use the client ID "twin"`)
	require.Contains(t, c.twins(), second.conn.LocalAddr().String())
	require.Equal(t, []string{"1"}, c.scrape(c.leader(), "keelmq_duplicate_client_id", shopGroup))
	require.Equal(t, 1, strings.Count(c.logged(), twinsWarning))

	c.killLeader()
	c.until("the new leader sees them", func() bool {
		first.call(remoting.GetStatus, nil)
		second.call(remoting.GetStatus, nil)
		return c.twins() != ""
	})
	second.conn.Close()
	c.until("the warning ends", func() bool { return c.twins() == "" })
	require.Equal(t, []string{"0"}, c.scrape(c.leader(), "keelmq_duplicate_client_id", shopGroup))
}

func TestTwinsOnTwoNodesDifferInTheirSubscriptions(t *testing.T) {
	c := startCluster(t, 3)
	first, second := c.dial(c.leader()), c.dial(c.follower())
	c.until("they are reported", func() bool {
		first.beatAs("twin", 1)
		second.beatAs("twin", 2)
		return strings.Contains(c.logged(), twinsWarning)
	})
	require.NotEmpty(t, c.twins())
}

func TestOneProcessWithManyConnectionsIsNoTwin(t *testing.T) {
	c := startCluster(t, 3)
	follower, leader := c.follower(), c.leader()
	c.dial(follower).beatAs("one", 1) // it is never used again, and nobody closes it
	conns := []*rawConn{c.dial(follower)}
	for name := range c.nodes {
		if name != follower && name != leader {
			conns = append(conns, c.dial(name))
		}
	}
	speak := func(conns []*rawConn, subscribed ...int64) {
		for _, version := range subscribed {
			for _, k := range conns {
				k.beatAs("one", version)
				k.read(ordersTopic)
				require.Empty(t, c.twins())
			}
		}
	}
	speak(append(conns, c.dial(leader)), 1, 1, 3, 2)
	c.killLeader()
	speak(conns, 2, 3)
	require.NotContains(t, c.logged(), twinsWarning)
}
