package remotingfront_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/node"
	"github.com/keelmq/keelmq/remoting"
)

func TestOneTopicCannotFillTheDiskForTheOthers(t *testing.T) {
	c := startCluster(t, 3, diskOf(70<<20), func(o *node.Options) { o.SegmentSize = 1 << 20 })
	k := c.dial(c.follower())
	k.putTopic("quiet", 1)
	stored := len(k.fill())
	for range 10 { // the first refusal may be only the pace
		c.until("it is refused", func() bool {
			reply := k.trySend(64 << 10)
			if reply.Code == remoting.Success {
				stored++
			}
			return containsAll(reply.Remark, `full for topic "`+ordersTopic, "kept for others")
		})
	}
	c.until("the status says why", func() bool { return containsAll(k.status().DiskFull, ordersTopic) })

	restartMembers(c)
	k = c.dial(c.follower())
	c.until("the next leader knows who holds the disk", func() bool {
		reply := k.trySend(512 << 10)
		require.NotEqual(t, remoting.Success, reply.Code)
		return containsAll(reply.Remark, `full for topic "`+ordersTopic)
	})
	for range 5 {
		k.must(remoting.SendMessageV2, make([]byte, 16<<10), sendFields("quiet")...)
	}
	require.EqualValues(t, stored, k.offset(remoting.GetMaxOffset, ordersTopic, 0))
	require.Zero(t, k.offset(remoting.GetMinOffset, ordersTopic, 0))

	for name := range c.nodes {
		c.resize(name, 1<<30)
	}
	c.until("its sends resume", func() bool { return k.trySend(64<<10).Code == remoting.Success && k.status().DiskFull == "" })
}
