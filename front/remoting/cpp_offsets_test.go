package remotingfront_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/faultfs"
	"github.com/keelmq/keelmq/remoting"
)

// pushConsumer is a connection of a C++ push consumer, in the only queue of ordersTopic.
type pushConsumer struct {
	*rawConn
	as library
}

func (c *testCluster) pushConsumer(as library) pushConsumer {
	k := c.dial(c.leader())
	k.must(remoting.Heartbeat, remoting.Marshal(remoting.HeartbeatData{ClientID: "cpp", Consumers: []remoting.ConsumerData{{
		Group: shopGroup, ConsumeType: remoting.ConsumePassively, MessageModel: remoting.Clustering,
		Subscriptions: []remoting.Subscription{{Topic: ordersTopic, Expression: "*"}},
	}}}))
	return pushConsumer{k, as}
}

// pull returns the offset to go on from. As in the client, a commit of 0 is none.
func (p pushConsumer) pull(offset, commit int) string {
	return p.await(p.post(p.as, remoting.PullMessage, nil, "consumerGroup", shopGroup, "topic", ordersTopic, "queueId", 0,
		"queueOffset", offset, "maxMsgNums", 32, "sysFlag", min(commit, remoting.PullCommitOffset), "commitOffset", commit)).Fields.Get("nextBeginOffset")
}

func (p pushConsumer) commit(offset int) error {
	return p.await(p.post(p.as, remoting.UpdateConsumerOffset, nil, "consumerGroup", shopGroup, "topic", ordersTopic, "queueId", 0, "commitOffset", offset)).Err()
}

func (p pushConsumer) stored() string {
	return p.await(p.postQuery(ownSDK, shopGroup)).Fields.Get("offset")
}

// withBacklog returns a cluster whose group has consumed one of three messages, and the second one's position.
func withBacklog(t *testing.T) (*testCluster, int64) {
	c := startCluster(t, 1)
	k := c.dial(c.leader())
	k.send("read")
	position := k.send(strings.Repeat("x", 4<<10)).position
	k.send("last")
	k.must(remoting.UpdateConsumerOffset, nil, "consumerGroup", shopGroup, "topic", ordersTopic, "queueId", 0, "commitOffset", 1)
	return c, position
}

func TestCPPDoesNotSkipAfterARequestThatNoNodeAnswered(t *testing.T) {
	c, _ := withBacklog(t)
	for _, as := range []library{cpp1, cpp2} {
		p := c.pushConsumer(as)
		require.Equal(t, "1", p.pull(3, 0), "it went to the end, as its offset query was lost")
		require.Equal(t, "3", p.pull(1, 1))
	}

	p := c.pushConsumer(cpp1)
	require.Error(t, p.commit(3), "its send-back may have been lost")
	require.Equal(t, "1", p.pull(3, 3))
	require.Equal(t, "3", p.pull(1, 3))
	require.Equal(t, "1", p.stored())
	require.Equal(t, "3", p.pull(3, 2))
	require.NoError(t, p.commit(2))

	require.Equal(t, "3", c.pushConsumer(cpp2).pull(3, 2), "a later release repeats a failed message itself")
}

func TestOldCPPCommitsOnlyOnceItsSendBackIsStored(t *testing.T) {
	c, position := withBacklog(t)
	p, disk := c.pushConsumer(cpp1), c.nodes[c.leader()].FS.(*faultfs.FS)
	require.Equal(t, "3", p.pull(1, 1))
	disk.Set(faultfs.Faults{Free: new(int64)})
	c.until("sends are refused", func() bool {
		return p.call(remoting.SendMessageV2, []byte("x"), sendFields(ordersTopic)...).Code == remoting.ServiceNotAvailable
	})
	require.Error(t, p.await(p.postBack(cpp1, position)).Err())
	p.pull(3, 3)
	require.ErrorContains(t, p.commit(3), "failed message")
	require.Equal(t, "1", p.stored())

	disk.Set(faultfs.Faults{})
	c.until("the commit is stored", func() bool { return p.commit(3) == nil })
	require.Len(t, p.read(deadLetterTopic), 1)
}

func TestOldCPPGetsAMessageAgainIfItsSendBackIsGivenUp(t *testing.T) {
	c, position := withBacklog(t)
	p := c.pushConsumer(cpp1)
	p.must(remoting.UpdateTopic, nil, "topic", deadLetterTopic, "readQueueNums", 1, "writeQueueNums", 1, "perm", 4)
	require.Equal(t, "3", p.pull(1, 1))
	require.Error(t, p.await(p.postBack(cpp1, position)).Err())
	c.until("it is sent back", func() bool { return p.pull(3, 3) == "1" })
	require.Equal(t, "1", p.stored())
}
