package remotingfront_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

func (k *rawConn) callWith(code remoting.Code, fields remoting.Fields) *remoting.Command {
	var header []any
	for _, f := range fields {
		header = append(header, f.Key, f.Value)
	}
	return k.call(code, nil, header...)
}

// pop waits for messages, and returns them with the header that acknowledges each.
func (k *rawConn) pop(t *testing.T) (records []message.Record, acks []remoting.AckHeader) {
	const bornTime = 1000
	request := remoting.PopHeader{Group: shopGroup, Topic: ordersTopic, Queue: -1, MaxCount: 32, Invisible: time.Hour, Hold: 20 * time.Second, BornTime: bornTime}
	reply := k.callWith(remoting.PopMessage, request.Fields())
	for reply.Code == remoting.PollingTimeout { // it met an election
		reply = k.callWith(remoting.PopMessage, request.Fields())
	}
	require.NoError(t, reply.Err())
	header, err := remoting.DecodePopReply(reply)
	require.NoError(t, err)
	require.InDelta(t, bornTime, header.PopTime, 60_000, "popTime is on the client's clock")
	records = k.decode(reply.Body)
	for _, r := range records {
		acks = append(acks, remoting.AckHeader{Group: shopGroup, Topic: r.Topic, Queue: r.QueueID, Offset: r.QueueOffset, Pop: header, BrokerName: "broker-a"})
	}
	return records, acks
}

func TestPopHandlesWorkOnEveryNodeThroughAFailover(t *testing.T) {
	c := startCluster(t, 3)
	k := c.dial(c.follower())
	for _, body := range []string{"a", "b", "c", "d"} {
		k.send(body)
	}
	records, acks := k.pop(t)
	require.Equal(t, []string{"a", "b", "c", "d"}, bodiesOf(records))
	require.NoError(t, k.callWith(remoting.AckMessage, acks[0].Fields()).Err())

	c.killLeader()
	c.pass(48 * time.Hour)
	k = c.dial(c.leader())
	k.must(remoting.BatchAckMessage, fmt.Appendf(nil, `{"acks":[{"c":%q,"t":%q,"r":"0","so":0,"q":0,"rq":%d,"b":"BQ=="}]}`, shopGroup, ordersTopic, acks[0].Pop.Receipt))
	require.NoError(t, k.callWith(remoting.ChangeInvisibleTime, acks[1].Fields()).Err())
	require.Equal(t, remoting.NoMessage, k.callWith(remoting.ChangeInvisibleTime, acks[2].Fields()).Code, "the batch has acknowledged it")
	records, _ = k.pop(t)
	require.Equal(t, []string{"b"}, bodiesOf(records))
	require.Equal(t, int32(1), records[0].ReconsumeTimes)
	require.Equal(t, remoting.NoMessage, k.callWith(remoting.AckMessage, acks[1].Fields()).Code)
	require.Equal(t, int64(1), k.offset(remoting.QueryConsumerOffset, ordersTopic, 0, "consumerGroup", shopGroup))

	require.ErrorContains(t, k.call(200052, nil).Err(), "pull them")
	require.ErrorContains(t, k.call(remoting.AckMessage, nil, "consumerGroup", shopGroup, "topic", ordersTopic, "queueId", 0, "offset", 0, "extraInfo", "1 2").Err(), "extraInfo")
}

func TestTheBrokerAssignsQueuesByTheGroupsMode(t *testing.T) {
	c := startCluster(t, 1)
	k := c.dial(c.leader())
	k.putTopic(ordersTopic, 5)
	for _, id := range []string{"a", "b", "c"} {
		c.dial(c.leader()).join(id, remoting.Clustering, remoting.Subscription{Topic: ordersTopic, Expression: "*"})
	}
	assigned := func(topic, strategy string) (shares []string) {
		for _, id := range []string{"a", "b", "c"} {
			var reply remoting.Assignments
			request := remoting.AssignmentRequest{Topic: topic, Group: shopGroup, ClientID: id, Strategy: strategy, MessageModel: remoting.Clustering}
			require.NoError(t, remoting.Unmarshal(k.must(remoting.QueryAssignment, remoting.Marshal(request)).Body, &reply))
			share := ""
			for _, a := range reply.List {
				share += fmt.Sprint(a.Mode, a.Queue.QueueID, " ")
			}
			shares = append(shares, share)
		}
		return shares
	}
	setMode := func(topic string, mode remoting.Enum, shared int32) remoting.Code {
		return k.call(remoting.SetConsumeMode, remoting.Marshal(remoting.ConsumeModeRequest{Topic: topic, Group: shopGroup, Mode: mode, Shared: shared})).Code
	}
	require.Equal(t, []string{"PULL0 PULL1 ", "PULL2 PULL3 ", "PULL4 "}, assigned(ordersTopic, "AVG"))
	require.Equal(t, remoting.Success, setMode(ordersTopic, remoting.PopMode, 0))
	require.Equal(t, []string{"POP-1 ", "POP-1 ", "POP-1 "}, assigned(ordersTopic, "AVG"))
	require.Equal(t, []string{"PULL0 ", "", ""}, assigned(message.RetryTopicPrefix+shopGroup, "AVG"))
	require.Equal(t, remoting.Success, setMode(ordersTopic, remoting.PopMode, 1))
	require.Equal(t, []string{"POP0 POP1 POP2 POP3 ", "POP2 POP3 POP4 ", "POP0 POP1 POP4 "}, assigned(ordersTopic, "AVG"))
	require.Equal(t, remoting.Success, setMode(ordersTopic, remoting.PullMode, 1))
	require.Equal(t, []string{"PULL0 PULL3 ", "PULL1 PULL4 ", "PULL2 "}, assigned(ordersTopic, "AVG_BY_CIRCLE"))
	require.Equal(t, remoting.NoPermission, setMode(message.RetryTopicPrefix+shopGroup, remoting.PopMode, 0))
	require.Equal(t, remoting.TopicNotExist, setMode("absent", remoting.PopMode, 0))
}
