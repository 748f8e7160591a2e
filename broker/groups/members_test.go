package groups_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/broker"
	"github.com/keelmq/keelmq/broker/brokertest"
	"github.com/keelmq/keelmq/broker/groups"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
)

func TestMembersJoinAndLeaveAndTheOthersAreTold(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	first, second, third := b.ConnectConsumer(b.Admin), b.ConnectConsumer(b.Admin), b.ConnectConsumer(b.Admin)
	first.Join("g", "a", "t")
	second.Join("g", "b", "t")
	third.Join("g", "c", "t")
	require.Equal(t, []string{"a", "b", "c"}, b.Replica.MemberIDs("g"))
	_, hasRetries := b.Topics.Get(message.RetryTopicPrefix + "g")
	require.True(t, hasRetries)

	told := first.Rebalances.Load()
	require.NoError(t, b.Groups.Leave(second.Conn, b.Admin, groups.Departure{ClientID: "b", ConsumerGroup: "g"}))
	require.NoError(t, third.Conn.HungUp())
	require.Equal(t, []string{"a"}, b.Replica.MemberIDs("g"))
	b.Eventually(func() bool { return first.Rebalances.Load() > told }, "the member that stays is told")

	b.Restart()
	require.Equal(t, []string{"a"}, b.Replica.MemberIDs("g"), "a change of leader removes nobody")
}

func TestSilentClientsAreRemovedAndDisconnected(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t, func(o *broker.Options) { o.ScanInterval, o.ClientExpiry = 5*time.Millisecond, 20*time.Millisecond })
	consumer, producer, server := b.ConnectConsumer(b.Admin), b.ConnectConsumer(b.Admin), b.ConnectConsumer(b.Admin)
	consumer.Join("g", "a", "t")
	require.NoError(t, b.Groups.TouchProducer(producer.Conn, b.Admin, "p", fsm.Client{ClientID: "p"}))
	require.NoError(t, b.Groups.RegisterFilterServer(server.Conn, b.Admin, "127.0.0.1:1"))
	b.Eventually(func() bool { return consumer.Closed() && producer.Closed() && server.Closed() }, "all are disconnected")
	require.Empty(t, b.Replica.MemberIDs("g"))
	require.Empty(t, b.Groups.Producers())
	require.Empty(t, b.Replica.LiveFilterServers())
	require.EqualValues(t, 1, b.Traffic.Evicted.Consumers.Load())
}

func TestMembershipFollowsTheRights(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	topics, inGroup := acl.Rights{"t": acl.Sub}, acl.Rights{"g": acl.Sub}
	owner, other := b.ConnectConsumer(b.Account("owner", topics, inGroup)), b.ConnectConsumer(b.Account("other", topics, inGroup))
	owner.Join("g", "a", "t")
	for _, err := range []error{
		other.Heartbeat("g", "a"), other.Heartbeat("h", "b"), other.Heartbeat("g", "b", fsm.Subscription{Topic: "secret"}),
		b.Groups.Leave(other.Conn, other.Who, groups.Departure{ClientID: "a", ConsumerGroup: "g"}),
		b.Groups.Delete(other.Who, "g", true), b.Groups.Update(other.Who, fsm.DefaultGroupSettings("g")),
		b.Groups.RegisterFilterServer(other.Conn, other.Who, "127.0.0.1:1"),
	} {
		brokertest.Refused(t, message.Forbidden, err)
	}
	require.Equal(t, []string{"a"}, b.Replica.MemberIDs("g"))

	b.Account("owner", nil, inGroup)
	require.NoError(t, b.Groups.EvictRevoked())
	require.Empty(t, b.Replica.MemberIDs("g"))
}

func TestConflictsAndDuplicatesAreNamed(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	first, second := b.ConnectConsumer(b.Admin), b.ConnectConsumer(b.Admin)
	require.NoError(t, first.Heartbeat("g", "a", fsm.Subscription{Topic: "t", Expression: "x || y"}))
	require.NoError(t, second.Heartbeat("g", "b", fsm.Subscription{Topic: "t", Expression: "y||x"}))
	require.Empty(t, b.Groups.Conflict("g"))
	second.Join("g", "b", "t")
	require.Equal(t, `in topic "t", client "a" wants "x || y" but client "b" wants "*"`, b.Groups.Conflict("g"))

	first.Join("h", "same", "t")
	second.Join("h", "same", "t")
	require.Empty(t, b.Groups.Duplicates("h"), "so far, it may have reconnected")
	first.Conn.Heard()
	require.Contains(t, b.Groups.Duplicates("h"), `both use the client ID "same"`)
}

func TestTheFirstConnectionToAwaitRepliesKeepsTheName(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	requester, forwarder := b.ConnectConsumer(b.Admin), b.ConnectConsumer(b.Admin)
	b.Groups.AwaitReplies(requester.Conn, "name")
	b.Groups.AwaitReplies(forwarder.Conn, "name")
	require.Same(t, requester.Conn, b.Groups.ProducerConn("name"))
	require.NoError(t, requester.Conn.HungUp())
	require.Nil(t, b.Groups.ProducerConn("name"))
}
