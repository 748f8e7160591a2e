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
	refused := func(size int) bool {
		reply := k.trySend(size)
		if reply.Code == remoting.Success {
			stored++
		}
		return containsAll(reply.Remark, `full for topic "`+ordersTopic, "kept for others")
	}
	for range 10 { // the first refusal may be only the pace
		c.until("it is refused", func() bool { return refused(64 << 10) })
	}
	// The status forgets a refusal once 64 KiB fit, and a little room can come back by itself. Smaller sends use that up.
	c.until("the status says why", func() bool { return refused(32<<10) && containsAll(k.status().DiskFull, ordersTopic) })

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
