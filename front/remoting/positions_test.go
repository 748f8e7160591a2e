package remotingfront_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

func (k *rawConn) sendMany(prefix string, count int) (bodies []string) {
	for i := range count {
		bodies = append(bodies, fmt.Sprint(prefix, i))
		k.send(bodies[i])
	}
	return bodies
}

func (k *rawConn) remakeTopic() {
	k.must(remoting.DeleteTopicInBroker, nil, "topic", ordersTopic)
	k.putTopic(ordersTopic, 1)
}

func (k *rawConn) subscribe(id string, model remoting.Enum) {
	k.join(id, model, remoting.Subscription{Topic: ordersTopic, Expression: "*"})
}

func (k *rawConn) commit(offset int64) remoting.Code {
	return k.call(remoting.UpdateConsumerOffset, nil, "consumerGroup", shopGroup, "topic", ordersTopic, "queueId", 0, "commitOffset", offset).Code
}

func (k *rawConn) stored() int64 { return k.offset(remoting.QueryConsumerOffset, ordersTopic, 0) }

// pulled is what a consumer makes of a pull's reply.
type pulled struct {
	code   remoting.Code
	next   int64
	bodies []string
}

// pullAs offers the offset as a commit too, which counts if sysFlag says so.
func (k *rawConn) pullAs(group string, offset int64, sysFlag int) pulled {
	reply := k.call(remoting.PullMessage, nil, "consumerGroup", group, "topic", ordersTopic, "queueId", 0, "maxMsgNums", 100,
		"queueOffset", offset, "commitOffset", offset, "sysFlag", sysFlag, "subscription", "*")
	fields := reply.Reader()
	return pulled{reply.Code, fields.Int64Or("nextBeginOffset", -1), bodiesOf(k.decode(reply.Body))}
}

func (k *rawConn) pull(offset int64, sysFlag int) pulled {
	return k.pullAs(shopGroup, offset, sysFlag)
}

const litePull = remoting.PullSubscription | remoting.PullLite

func TestAConsumerGetsAllOfATopicMadeAnew(t *testing.T) {
	for name, sysFlag := range map[string]int{"push": remoting.PullCommitOffset, "lite": litePull, "pull": remoting.PullSubscription} {
		t.Run(name, func(t *testing.T) {
			c := startCluster(t, 1)
			admin, consumer := c.dial(c.leader()), c.dial(c.leader())
			consumer.subscribe("a", remoting.Clustering)
			for life, count := range []int{5, 2, 2, 8} { // fewer than its position, as many, and more
				position := consumer.stored()
				admin.remakeTopic()
				sent := admin.sendMany(fmt.Sprint("life ", life, ": "), count)
				if position > 0 {
					require.Equal(t, remoting.InvalidParameter, consumer.commit(position))
					require.Equal(t, pulled{code: remoting.PullOffsetMoved}, consumer.pull(position, sysFlag))
					require.Equal(t, remoting.InvalidParameter, consumer.commit(position))
					require.Zero(t, consumer.stored())
				}
				require.Equal(t, sent, consumer.pull(0, sysFlag).bodies)
				require.Equal(t, remoting.Success, consumer.commit(int64(count)))
			}
		})
	}
}

func TestAnOldPositionIsKnownAcrossFailovers(t *testing.T) {
	c := startCluster(t, 3)
	old := c.dial(c.follower())
	old.subscribe("a", remoting.Clustering)
	old.sendMany("old", 3)
	require.Equal(t, remoting.Success, old.commit(3))
	old.remakeTopic()
	sent := old.sendMany("new", 6)
	killed := c.leader()
	c.killLeader()
	require.NoError(t, c.Restart(c.ctx(), killed))

	// Java 4 sends no heartbeat on a new connection until one is due.
	consumer := c.dial(c.follower())
	require.Equal(t, remoting.InvalidParameter, consumer.commit(3))
	require.Equal(t, pulled{code: remoting.PullOffsetMoved}, consumer.pull(3, remoting.PullCommitOffset))
	consumer.subscribe("a", remoting.Clustering)
	require.Equal(t, sent, consumer.pull(0, 0).bodies)
	require.Equal(t, remoting.Success, consumer.commit(1))

	// From here on its positions count, also beyond what it has committed.
	c.killLeader()
	consumer = c.dial(c.leader())
	require.Equal(t, sent[4:], consumer.pull(4, litePull).bodies)
	consumer.subscribe("a", remoting.Clustering)
	require.Equal(t, sent[5:], consumer.pull(5, litePull).bodies)

	// Those of another member still do not.
	late := c.dial(c.leader())
	late.subscribe("b", remoting.Clustering)
	require.Equal(t, pulled{code: remoting.PullOffsetMoved, next: 1}, late.pull(3, remoting.PullCommitOffset))
	require.EqualValues(t, 1, late.stored())
}

func TestEachBroadcastConsumerIsSentBack(t *testing.T) {
	c := startCluster(t, 1)
	admin, first := c.dial(c.leader()), c.dial(c.leader())
	first.subscribe("a", remoting.Broadcasting)
	admin.sendMany("old", 3)
	admin.remakeTopic()
	sent, back := admin.sendMany("new", 6), pulled{code: remoting.PullRetryImmediately}
	require.Equal(t, back, first.pull(3, 0))
	require.Equal(t, sent, first.pull(0, 0).bodies)
	admin.stored() // waits for the log

	// Until its heartbeat, the second one cannot be told from the first.
	second := c.dial(c.leader())
	require.Equal(t, sent[3:], second.pull(3, 0).bodies)
	second.subscribe("b", remoting.Broadcasting)
	require.Equal(t, back, second.pull(6, 0))
	require.Equal(t, sent, second.pull(0, 0).bodies)

	for position, want := range map[int64]pulled{3: back, 5: {remoting.Success, 6, sent[5:]}} {
		restarted := c.dial(c.leader()) // with what it had saved
		restarted.subscribe("a", remoting.Broadcasting)
		require.Equal(t, want, restarted.pull(position, 0))
	}

	fresh := c.dial(c.leader())
	fresh.subscribe("c", remoting.Broadcasting)
	require.Equal(t, pulled{code: remoting.PullNotFound, next: 6}, fresh.pull(fresh.offset(remoting.GetMaxOffset, ordersTopic, 0), 0))
}

func TestReadersOfATopicMadeAnew(t *testing.T) {
	c := startCluster(t, 1)
	k := c.dial(c.leader())
	k.sendMany("old", 3)
	require.Equal(t, remoting.Success, k.commit(3))
	for _, group := range []string{"follower", "tool", message.ToolsGroup} {
		require.EqualValues(t, 3, k.pullAs(group, 0, remoting.PullSubscription).next)
	}
	k.remakeTopic()
	sent := k.sendMany("new", 6)

	require.Equal(t, pulled{code: remoting.PullOffsetMoved}, k.pullAs("follower", 3, remoting.PullSubscription), "it has no group, but goes on where it was")
	require.Equal(t, sent[2:], k.pullAs("tool", 2, remoting.PullSubscription).bodies)
	require.Equal(t, sent[3:], k.pullAs(message.ToolsGroup, 3, remoting.PullSubscription).bodies)
	require.Equal(t, sent[3:], k.pullAs("newcomer", 3, litePull).bodies)
	k.offset(remoting.GetMinOffset, ordersTopic, 0) // as a seek does
	require.Equal(t, sent[4:], k.pull(4, litePull).bodies)
}

func TestAHeldPullDoesNotOutliveItsQueue(t *testing.T) {
	c := startCluster(t, 1)
	k := c.dial(c.leader())
	k.subscribe("a", remoting.Clustering)
	k.sendMany("old", 2)
	replies := make(chan remoting.Code, 1)
	_, err := k.conn.Go(remoting.NewCommand(remoting.PullMessage, remoting.Text("consumerGroup", shopGroup), remoting.Text("topic", ordersTopic),
		remoting.Number("queueId", 0), remoting.Number("queueOffset", 2), remoting.Number("maxMsgNums", 32),
		remoting.Number("sysFlag", remoting.PullMayHold), remoting.Number("suspendTimeoutMillis", 60_000),
	), func(reply *remoting.Command, err error) {
		if err == nil {
			replies <- reply.Code
		}
	})
	require.NoError(t, err)
	k.stored()
	k.remakeTopic()
	k.sendMany("new", 4)
	require.Contains(t, []remoting.Code{remoting.TopicNotExist, remoting.PullOffsetMoved}, <-replies)
	require.Equal(t, pulled{code: remoting.PullOffsetMoved}, k.pull(2, 0))
}

func TestCommitsBeyondTheEndOrUnchangedAreNotLogged(t *testing.T) {
	c := startCluster(t, 1)
	k := c.dial(c.leader())
	k.sendMany("m", 3)
	require.Equal(t, remoting.Success, k.commit(2))
	logEnd := func() string {
		return k.call(remoting.QueryMessage, nil, "topic", ordersTopic, "key", "k", "maxNum", 1, "beginTimestamp", 0, "endTimestamp", 1).Fields.Get("indexLastUpdatePhyoffset")
	}
	// Other jobs may write now and then, but not during every round.
	c.until("a round of commits writes nothing", func() bool {
		before := logEnd()
		require.NotEmpty(t, before)
		require.Equal(t, remoting.Success, k.commit(2))
		require.Equal(t, remoting.InvalidParameter, k.commit(4))
		k.pull(2, remoting.PullSubscription|remoting.PullCommitOffset)
		k.pull(4, remoting.PullSubscription|remoting.PullCommitOffset)
		return logEnd() == before
	})
	require.EqualValues(t, 2, k.stored())

	// A commit of the stored offset is a change if another is on its way.
	for range 50 {
		for _, offset := range []int{3, 2} {
			require.NoError(t, k.conn.Notify(remoting.NewCommand(remoting.UpdateConsumerOffset, remoting.Text("consumerGroup", shopGroup),
				remoting.Text("topic", ordersTopic), remoting.Number("queueId", 0), remoting.Number("commitOffset", offset))))
		}
		require.EqualValues(t, 2, k.stored())
	}
}

// A lite pull consumer commits what it has handed out, which can be less than it has pulled.
func TestOldCommitsAreRefusedUntilTheConsumerHasPassedThem(t *testing.T) {
	c := startCluster(t, 1)
	k := c.dial(c.leader())
	k.subscribe("a", remoting.Clustering)
	k.sendMany("old", 4)
	k.pull(0, litePull)
	k.remakeTopic()
	require.Equal(t, pulled{code: remoting.PullOffsetMoved}, k.pull(4, litePull))
	require.Equal(t, pulled{code: remoting.PullNotFound}, k.pull(0, litePull))
	sent := k.sendMany("new", 5)
	require.Equal(t, remoting.InvalidParameter, k.commit(3))
	require.Equal(t, sent, k.pull(0, litePull).bodies)
	require.Equal(t, remoting.Success, k.commit(3))
}
