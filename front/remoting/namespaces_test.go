package remotingfront_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// in makes a request as a Java client with namespaceV2 does.
func (k *rawConn) in(namespace string, code remoting.Code, body []byte, header ...any) *remoting.Command {
	return k.await(k.post(java5, code, body, append(header, "nsd", true, "ns", namespace)...))
}

func (k *rawConn) sendIn(namespace, topic string) *remoting.Command {
	return k.in(namespace, remoting.SendMessageV2, []byte(namespace), append(sendFields(topic), "c", message.TemplateTopic)...)
}

func (k *rawConn) joinIn(namespace, group, topic string) *remoting.Command {
	return k.in(namespace, remoting.Heartbeat, remoting.Marshal(remoting.HeartbeatData{ClientID: namespace, Consumers: []remoting.ConsumerData{
		{Group: group, MessageModel: remoting.Clustering, Subscriptions: []remoting.Subscription{{Topic: topic, Expression: "*"}}},
	}}))
}

func (k *rawConn) consumeIn(namespace string, code remoting.Code, group, topic string) *remoting.Command {
	return k.in(namespace, code, nil, "consumerGroup", group, "topic", topic, "queueId", 0, "queueOffset", 0, "commitOffset", 1,
		"maxMsgNums", 32, "sysFlag", remoting.PullSubscription, "subscription", "*")
}

func TestASecondNamespaceIsRefused(t *testing.T) {
	c := startCluster(t, 3)
	follower := c.follower()
	staging, live := c.dial(follower), c.dial(follower)
	staging.send("from before")
	require.NoError(t, staging.sendIn("staging", "fresh").Err())
	require.NoError(t, staging.joinIn("staging", shopGroup, ordersTopic).Err())
	require.NoError(t, live.sendIn("live", "own").Err())

	check := func() {
		refused := []*remoting.Command{
			live.sendIn("live", "fresh"), live.sendIn("live", ordersTopic), live.sendIn("live", message.RetryTopicPrefix+shopGroup),
			live.joinIn("live", "other", "fresh"), live.joinIn("live", shopGroup, "own"),
		}
		for _, code := range []remoting.Code{remoting.PullMessage, remoting.LitePullMessage, remoting.QueryConsumerOffset, remoting.UpdateConsumerOffset} {
			refused = append(refused, live.consumeIn("live", code, "other", "fresh"), live.consumeIn("live", code, shopGroup, "own"))
			require.NoError(t, staging.consumeIn("staging", code, shopGroup, ordersTopic).Err())
		}
		for i, reply := range refused {
			require.Equal(t, remoting.NoPermission, reply.Code, i)
			require.Contains(t, reply.Remark, `belongs to namespaceV2 "staging", so "live" cannot use it`)
		}
		require.JSONEq(t, `{"consumerIdList":["staging"]}`, string(live.must(remoting.GetConsumerList, nil, "consumerGroup", shopGroup).Body))
		require.Equal(t, []string{"staging"}, bodiesOf(live.read("fresh")), "a tool has no namespace, and reads any topic")
		require.NoError(t, live.sendIn("live", message.TraceTopic).Err())
		require.NoError(t, staging.sendIn("staging", message.TraceTopic).Err())
	}
	check()
	c.killLeader()
	check()
	require.Regexp(t, `request=heartbeat client=live .*namespaceV2`, c.logged())

	live.must(remoting.DeleteTopicInBroker, nil, "topic", "fresh")
	require.NoError(t, live.sendIn("live", "fresh").Err())
	require.Equal(t, remoting.NoPermission, staging.sendIn("staging", "fresh").Code)
}
