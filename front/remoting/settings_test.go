package remotingfront_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/node"
	"github.com/keelmq/keelmq/remoting"
)

func (c *testCluster) dialNameServer() *rawConn {
	conn, err := remoting.Dial(c.ctx(), c.nodes[c.leader()].NamesrvAddr, nil)
	require.NoError(c.t, err)
	c.t.Cleanup(conn.Close)
	return &rawConn{testCluster: c, conn: conn}
}

func (k *rawConn) routedQueues() [2]int32 {
	var route remoting.Route
	require.NoError(k.t, remoting.Unmarshal(k.must(remoting.GetRoute, nil, "topic", ordersTopic).Body, &route))
	return [2]int32{route.Queues[0].ReadQueues, route.Queues[0].WriteQueues}
}

func (k *rawConn) sendTo(queue int, body string, header ...any) string {
	return k.must(remoting.SendMessageV2, []byte(body), append(header, "a", "p", "b", ordersTopic, "e", queue, "f", 0, "g", 0, "h", 0)...).Fields.Get("queueId")
}

func TestLoweringQueuesLosesNothing(t *testing.T) {
	c := startCluster(t, 1)
	k, names, mq := c.dial(c.leader()), c.dialNameServer(), c.Client()
	k.putTopic(ordersTopic, 8)
	names.must(remoting.PutKVConfig, nil, "namespace", "ORDER_TOPIC_CONFIG", "key", ordersTopic, "value", "broker-a:8")
	k.sendTo(5, "before")
	require.NoError(t, mq.UpdateTopic(c.ctx(), ordersTopic, client.TopicSettings{Queues: 4}))
	require.Equal(t, [2]int32{6, 4}, names.routedQueues())
	require.NotContains(t, string(names.must(remoting.GetRoute, nil, "topic", ordersTopic).Body), "orderTopicConf")
	shares, err := mq.Topic(c.ctx(), ordersTopic)
	require.NoError(t, err)
	require.Equal(t, 4, shares[0].ReadQueues)

	want := []string{"before"}
	for queue, lands := range []string{"0", "1", "2", "3", "0", "5", "2", "3"} {
		want = append(want, fmt.Sprint("after ", queue))
		// A producer's sequence numbers rise only within each queue that it knows.
		require.Equal(t, lands, k.sendTo(queue, want[queue+1], "producerId", "p", "sequence", 100-queue))
	}
	consumer, err := mq.NewConsumer(c.ctx(), shopGroup, ordersTopic, client.WithStart(client.Earliest()), client.WithStopAtEnd())
	require.NoError(t, err)
	var got []string
	for d, err := range consumer.Messages(c.ctx()) {
		require.NoError(t, err)
		got = append(got, string(d.Body))
		d.Ack()
	}
	require.NoError(t, consumer.Close())
	require.ElementsMatch(t, want, got)
	found, err := mq.MessagesAt(c.ctx(), ordersTopic, 5, 1)
	require.NoError(t, err)
	require.Equal(t, "after 5", string(found[0].Body))
}

func TestATakenQueueLeavesTheRouteWhenItIsEmpty(t *testing.T) {
	c := startCluster(t, 1, func(o *node.Options) { o.RetentionSize = 256 << 10 })
	k, names := c.dial(c.leader()), c.dialNameServer()
	k.putTopic(ordersTopic, 2)
	k.sendTo(1, "m")
	k.putTopic(ordersTopic, 1)
	require.Equal(t, [2]int32{2, 1}, names.routedQueues())
	k.outliveRetention()
	require.Equal(t, [2]int32{1, 1}, names.routedQueues())
}

func TestMessagesBeyondTheReadQueuesAreLag(t *testing.T) {
	c := startCluster(t, 1)
	k := c.dial(c.leader())
	k.must(remoting.UpdateTopic, nil, "topic", ordersTopic, "readQueueNums", 2, "writeQueueNums", 4, "perm", message.PermReadWrite)
	require.Contains(t, c.logged(), "fewer read queues than write queues")
	for _, queue := range []int{0, 2, 3} {
		k.sendTo(queue, "m")
	}
	require.Equal(t, remoting.Success, k.commit(1))
	parts, err := c.Client().Group(c.ctx(), shopGroup)
	require.NoError(t, err)
	require.Equal(t, [2]int64{2, 2}, [2]int64{parts[0].Lag, parts[0].HiddenLag})
}

func TestAttributesAreKeptOrRefused(t *testing.T) {
	c := startCluster(t, 1)
	k := c.dial(c.leader())
	update := func(attributes string) *remoting.Command {
		return k.call(remoting.UpdateTopic, nil, "topic", ordersTopic, "readQueueNums", 1, "writeQueueNums", 1, "perm", 6, "topicFilterType", "MULTI_TAG", "attributes", attributes)
	}
	for attributes, reason := range map[string]string{
		"+cleanup.policy=COMPACTION": "cleanup.policy", "+message.type=FIFO,+queue.type=BatchCQ": "queue.type", "+reserve.time=1000": "reserve.time", "+colour=red": "colour",
	} {
		assert.ErrorContains(t, update(attributes).Err(), reason)
	}
	for _, attributes := range []string{"+message.type=FIFO,+queue.type=SimpleCQ", "", "-queue.type,+cleanup.policy=DELETE"} {
		require.NoError(t, update(attributes).Err())
	}
	require.Contains(t, string(k.must(remoting.GetTopicConfig, nil, "topic", ordersTopic).Body),
		`"topicFilterType":"MULTI_TAG","attributes":{"cleanup.policy":"DELETE","message.type":"FIFO"}`)

	group := func(settings string) error {
		return k.call(remoting.UpdateGroup, fmt.Appendf(nil, `{"groupName":%q,%s}`, shopGroup, settings)).Err()
	}
	assert.ErrorContains(t, group(`"attributes":{"+colour":"red"}`), "colour")
	assert.ErrorContains(t, group(`"groupRetryPolicy":{"type":"RANDOM"}`), "groupRetryPolicy")
	assert.ErrorContains(t, group(`"groupRetryPolicy":{"type":"CUSTOMIZED","customizedRetryPolicy":{"next":[-1]}}`), "groupRetryPolicy")
	k.subscribe("a", remoting.Clustering)
	const kept = `"brokerId":1,"whichBrokerWhenConsumeSlowly":0,"consumeMessageOrderly":true,"consumeTimeoutMinute":5`
	require.NoError(t, group(kept+`,"retryQueueNums":3,"attributes":{},"groupRetryPolicy":{"type":"CUSTOMIZED"}`))
	require.Contains(t, string(k.must(remoting.GetGroupConfig, nil, "group", shopGroup).Body), kept)
	require.Contains(t, string(k.must(remoting.GetTopicConfig, nil, "topic", message.RetryTopicPrefix+shopGroup).Body), `"writeQueueNums":3`)
}

func TestRoutesShowARegisteredBrokersStaticTopic(t *testing.T) {
	names := startCluster(t, 1).dialNameServer()
	names.must(remoting.RegisterBroker, []byte(`{"topicConfigSerializeWrapper":{"dataVersion":{"counter":1},
		"topicConfigTable":{"static":{"topicName":"static","readQueueNums":2,"writeQueueNums":2,"perm":6,"attributes":{}}},
		"topicQueueMappingInfoMap":{"static":{"bname":"broker-b","currIdMap":{2:0,3:1},"dirty":false,"epoch":7,"scope":"__global__","topic":"static","totalQueues":4}}}}`),
		"clusterName", "DefaultCluster", "brokerName", "broker-b", "brokerAddr", "127.0.0.1:1", "brokerId", 0)
	require.Contains(t, string(names.must(remoting.GetRoute, nil, "topic", "static").Body),
		`"topicQueueMappingByBroker":{"broker-b":{"topic":"static","scope":"__global__","totalQueues":4,"bname":"broker-b","epoch":7,"dirty":false,"currIdMap":{"2":0,"3":1}}}`)
	require.NotContains(t, string(names.must(remoting.GetRoute, nil, "topic", ordersTopic).Body), "topicQueueMappingByBroker")
}

func TestNothingComesBackWithAutoCreationOff(t *testing.T) {
	c := startCluster(t, 1, func(o *node.Options) { o.AutoCreateTopics, o.AutoCreateGroups = false, false })
	k := c.dial(c.leader())
	for _, prefix := range []string{message.DeadLetterPrefix, message.RetryTopicPrefix} {
		require.Equal(t, remoting.TopicNotExist, k.call(remoting.SendMessageV2, []byte("m"), sendFields(prefix+"nobody")...).Code)
		require.Equal(t, remoting.TopicNotExist, k.call(remoting.GetTopicConfig, nil, "topic", prefix+"nobody").Code)
	}
	require.NoError(t, c.Client().CreateGroup(c.ctx(), shopGroup))
	k.must(remoting.SendMessageV2, []byte("m"), sendFields(message.DeadLetterPrefix+shopGroup)...)
	sent := k.sendMany("m", 2)
	k.subscribe("a", remoting.Clustering)
	require.Equal(t, remoting.Success, k.commit(1))
	k.must(remoting.UpdateGroup, fmt.Appendf(nil, `{"groupName":%q,"consumeEnable":false}`, shopGroup))
	k.must(remoting.DeleteGroup, nil, "groupName", shopGroup)
	require.Equal(t, remoting.GroupNotExist, k.pull(1, 0).code)
	require.Equal(t, remoting.GroupNotExist, k.commit(2))
	require.NotContains(t, string(k.must(remoting.GetAllGroupConfig, nil).Body), shopGroup)

	k.must(remoting.UpdateGroup, remoting.Marshal(remoting.DefaultGroupConfig(shopGroup)))
	require.Equal(t, sent[1:], k.pull(k.stored(), 0).bodies, "its offsets were kept")
}

func TestTheLargestMessage(t *testing.T) {
	c := startCluster(t, 3, func(o *node.Options) { o.MaxMessageSize = message.LargestBodySize })
	k := c.dial(c.follower())
	large := string(make([]byte, message.LargestBodySize))
	require.Equal(t, remoting.MessageIllegal, k.call(remoting.SendMessageV2, []byte(large+"x"), sendFields(ordersTopic)...).Code)
	position := k.send(large, "KEYS=k").position
	k.send("small"+large[:100<<10], "KEYS=k")
	k.sendBack(position, -1)
	for _, topic := range []string{ordersTopic, message.DeadLetterPrefix + shopGroup} {
		require.Len(t, k.read(topic)[0].Body, len(large))
	}
	found := k.must(remoting.QueryMessage, nil, "topic", ordersTopic, "key", "k", "maxNum", 9, "beginTimestamp", 0, "endTimestamp", 1<<62)
	require.Len(t, k.decode(found.Body), 1, "both would not fit a frame")
}
