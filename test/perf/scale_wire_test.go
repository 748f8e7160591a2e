package perf

import (
	"fmt"
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/internal/procs/procstest"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

var scaleWireSteps = []scaleStep{
	{"create topics", linear, (*scaleRig).createTopics, false},
	{"send to the leader", linear, func(r *scaleRig) { r.sendRounds(10) }, false},
	{"send through a follower", linear, func(r *scaleRig) { r.through(r.follower()).sendRounds(10) }, false},
	{"send timers and dead letters", linear, (*scaleRig).sendPending, false},
	{"consumers join", square, func(r *scaleRig) { r.join(r.n) }, false},
	{"consumers resubscribe", linear, (*scaleRig).resubscribe, true},
	{"one more consumer joins", square, func(r *scaleRig) { r.join(1) }, true},
	{"ask each queue's offset", linear, func(r *scaleRig) { r.eachQueue(remoting.QueryConsumerOffset) }, true},
	{"lock each queue", linear, (*scaleRig).lockQueues, true},
	{"pull each queue", linear, func(r *scaleRig) {
		r.eachQueue(remoting.PullMessage, remoting.Number("queueOffset", 0), remoting.Number("maxMsgNums", 32), remoting.Number("sysFlag", 0))
	}, true},
	{"commit each queue", linear, (*scaleRig).commitOffsets, true},
	{"ask each topic's route", linear, (*scaleRig).askRoutes, true},
	{"send one message", fixed, func(r *scaleRig) { r.times(1, func(int64) *remoting.Command { return scaleSend(wideTopic, 0, "") }) }, true},
}

var scaleLastSteps = []scaleStep{
	{"consumers leave", square, (*scaleRig).leave, false},
	{"restart a follower", linear, func(r *scaleRig) {
		r.follower().Kill()
		procstest.Up(r, r.group)
	}, false},
	command(fixed, false, "leader transfer"),
	command(linear, false, "group delete "+wideGroup+" --yes"),
	command(linear, false, "topic delete "+wideTopic+" --yes"),
}

func (r *scaleRig) follower() *procs.Node {
	return r.group.Nodes[slices.IndexFunc(r.group.Nodes, func(n *procs.Node) bool { return n != r.leader })]
}

// through returns the rig as a client of another node sees it.
func (r *scaleRig) through(n *procs.Node) *scaleRig {
	other, inner := *r, *r.kindsRig
	inner.leader, other.kindsRig = n, &inner
	return &other
}

// times makes count requests, many at once. All must succeed.
func (r *scaleRig) times(count int64, request func(i int64) *remoting.Command) {
	r.load(kindsInFlight, func(i int64) *remoting.Command {
		if i >= count {
			return nil
		}
		return request(i)
	}, nil)
}

func (r *scaleRig) createTopics() {
	r.times(r.n+1, func(i int64) *remoting.Command {
		name, queues := narrowName(i), int64(1)
		if i == r.n {
			name, queues = wideTopic, r.queues()
		}
		return remoting.NewCommand(remoting.UpdateTopic, remoting.Text("topic", name),
			remoting.Number("readQueueNums", queues), remoting.Number("writeQueueNums", queues), remoting.Number("perm", message.PermReadWrite))
	})
}

func scaleSend(topic string, queue int64, properties message.Properties) *remoting.Command {
	return remoting.NewCommand(remoting.SendMessageV2, remoting.Text("a", kindsGroup), remoting.Text("b", topic), remoting.Number("e", queue),
		remoting.Text("f", "0"), remoting.Text("g", "0"), remoting.Text("h", "0"), remoting.Text("i", string(properties))).WithBody([]byte("a message"))
}

// sendRounds sends that many messages to each queue.
func (r *scaleRig) sendRounds(rounds int64) {
	r.times(rounds*r.queues(), func(i int64) *remoting.Command {
		return scaleSend(wideTopic, i%r.queues(), kindsUniqueKey(i).With(message.PropertyKeys, fmt.Sprint("key-", i)))
	})
}

func (r *scaleRig) sendPending() {
	r.times(r.queues(), func(i int64) *remoting.Command {
		return scaleSend(wideTopic, i, kindsUniqueKey(i).With(message.PropertyTimerDelaySec, "86400"))
	})
	r.times(r.n, func(i int64) *remoting.Command {
		return scaleSend(message.DeadLetterPrefix+wideGroup, 0, kindsUniqueKey(i).With(message.PropertyRetryTopic, wideTopic))
	})
}

func queueRequest(code remoting.Code, group, topic string, queue int64, fields ...remoting.Field) *remoting.Command {
	return remoting.NewCommand(code, append([]remoting.Field{
		remoting.Text("consumerGroup", group), remoting.Text("topic", topic), remoting.Number("queueId", queue),
	}, fields...)...)
}

// eachQueue has each consumer make a request about each queue of its share.
func (r *scaleRig) eachQueue(code remoting.Code, fields ...remoting.Field) {
	r.eachConsumer(r.consumers[:r.n], func(c *scaleConsumer) (err error) {
		for i := 0; i < len(c.share) && err == nil; i++ {
			_, err = c.call(queueRequest(code, wideGroup, wideTopic, int64(c.share[i].QueueID), fields...))
		}
		return err
	})
}

func (r *scaleRig) lockQueues() {
	r.eachConsumer(r.consumers[:r.n], func(c *scaleConsumer) error {
		body, err := c.call(remoting.NewCommand(remoting.LockQueues).
			WithBody(remoting.Marshal(remoting.LockRequest{Group: wideGroup, ClientID: c.id, Queues: c.share})))
		var granted remoting.LockResult
		if err == nil && (remoting.Unmarshal(body, &granted) != nil || len(granted.Queues) != len(c.share)) {
			err = fmt.Errorf("%s has only these locks: %s", c.id, body)
		}
		return err
	})
}

func (r *scaleRig) commitOffsets() {
	r.eachQueue(remoting.UpdateConsumerOffset, remoting.Number("commitOffset", 1))
	r.times(r.n, func(i int64) *remoting.Command {
		return queueRequest(remoting.UpdateConsumerOffset, narrowName(i), narrowName(i), 0, remoting.Number("commitOffset", 0))
	})
}

func (r *scaleRig) askRoutes() {
	conn, err := remoting.Dial(r.Context(), r.follower().NamesrvAddr, nil)
	require.NoError(r, err)
	defer conn.Close()
	for i := range r.n {
		reply, err := conn.Call(r.Context(), remoting.NewCommand(remoting.GetRoute, remoting.Text("topic", narrowName(i))))
		require.NoError(r, err)
		require.NoError(r, reply.Err())
	}
}
