package remotingfront_test

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/node"
	"github.com/keelmq/keelmq/remoting"
)

func TestTimersAreNeverEarly(t *testing.T) {
	c := startCluster(t, 1)
	k := c.dial("n0")
	start := c.clock.Load()
	k.send("level", "DELAY=2", "TIMER_DELAY_SEC=1")
	k.send("seconds", "TIMER_DELAY_SEC=5", "TIMER_DELAY_MS=1")
	k.send("ms", "DELAY=0", "TIMER_DELAY_MS=5000")
	k.send("at", fmt.Sprint("TIMER_DELIVER_MS=", start+5001))
	k.send("past", "TIMER_DELIVER_MS=1")
	half := k.half("delayed commit", "DELAY=1")
	c.pass(4 * time.Second)
	k.decide(half, message.SysCommit, message.SysCommit)
	c.pass(999 * time.Millisecond)
	k.settleTimers()
	k.holds(ordersTopic, "past")
	k.settleTimers()
	for _, record := range k.holds(ordersTopic, "past", "level", "seconds", "ms", "at", "delayed commit")[1:] {
		require.Equal(t, start+5001, record.StoreTime)
	}

	for _, bad := range []string{"DELAY=x", "TIMER_DELAY_MS=1.5", "TIMER_DELAY_SEC=31708800", fmt.Sprint("TIMER_DELIVER_MS=", math.MaxInt64), "TRAN_MSG=true"} {
		require.Equal(t, remoting.MessageIllegal, k.call(remoting.SendMessageV2, []byte("x"), sendFields(ordersTopic, bad)...).Code, bad)
	}
	require.Equal(t, remoting.InvalidParameter, k.recall("made up"))
}

func TestRepeatedSendCanBeRecalled(t *testing.T) {
	c := startCluster(t, 1)
	k := c.dial("n0")
	header := append(sendFields(ordersTopic, "TIMER_DELAY_SEC=60"), "producerId", "p", "sequence", 1)
	k.must(remoting.SendMessageV2, []byte("x"), header...)
	c.pass(time.Second)
	require.Equal(t, remoting.Success, k.recall(k.receipt(k.must(remoting.SendMessageV2, []byte("x"), header...)).handle))
	c.pass(time.Hour)
	k.settleTimers()
	k.holds(ordersTopic)
}

func TestRetriesBackOffAndEndAsDeadLetters(t *testing.T) {
	const retries, dead = "%RETRY%" + shopGroup, "%DLQ%" + shopGroup
	c := startCluster(t, 1)
	k := c.dial("n0")
	config := remoting.DefaultGroupConfig(shopGroup)
	config.RetryMaxTimes = 2
	k.must(remoting.UpdateGroup, remoting.Marshal(config))
	first := k.send("m").position
	position, seen := first, []string(nil)
	for _, backOff := range []time.Duration{10 * time.Second, 30 * time.Second} {
		k.sendBack(position, 0)
		c.pass(backOff - time.Millisecond)
		k.settleTimers()
		k.holds(retries, seen...)
		k.settleTimers()
		seen = append(seen, "m")
		position = k.holds(retries, seen...)[len(seen)-1].Position
	}
	k.sendBack(position, 0)
	letter := k.holds(dead, "m")[0]
	require.EqualValues(t, 3, letter.ReconsumeTimes)
	require.Equal(t, ordersTopic, letter.Properties.Get(message.PropertyRetryTopic))
	require.True(t, strings.HasSuffix(letter.Properties.Get(message.PropertyOriginID), fmt.Sprintf("%016X", first)))

	k.sendBack(position, 0, "maxReconsumeTimes", 3) // the client's own limit wins
	k.sendBack(k.send("at once").position, -1)
	k.must(remoting.SendMessageV2, []byte("sent"), append(sendFields(retries, "DELAY=5"), "j", 2)...)
	config.RetryQueues = 0
	k.must(remoting.UpdateGroup, remoting.Marshal(config))
	k.sendBack(k.send("no queues").position, 0)
	k.holds(dead, "m", "at once", "sent", "no queues")
}

func TestCheckBackFollowsTheProducerThroughFailover(t *testing.T) {
	c := startCluster(t, 3)
	k := c.dial(c.follower())
	first, second := k.half("first"), k.half("second", "CHECK_IMMUNITY_TIME_IN_SECONDS=8")
	c.pass(6 * time.Second)
	require.Equal(t, first, k.nextCheck().Position, "a producer needs no heartbeat to be asked")
	c.killLeader()
	again := k.nextCheck()
	require.Equal(t, first, again.Position)
	require.Equal(t, "1", again.Properties.Get(message.PropertyCheckTimes), "a check that got no answer is repeated, and not counted")
	c.pass(2 * time.Second)
	require.Equal(t, second, k.nextCheck().Position)
}

func TestCheckBackPassesOverASilentProducer(t *testing.T) {
	c := startCluster(t, 1)
	a, b := c.dial("n0"), c.dial("n0")
	position := a.half("m")
	b.beProducer("b")
	c.pass(6 * time.Second)
	require.Equal(t, position, a.nextCheck().Position)
	require.Equal(t, position, b.nextCheck().Position)
}

func TestUndecidedTransactionsAreParked(t *testing.T) {
	const parked = "TRANS_CHECK_MAX_TIME_TOPIC"
	c := startCluster(t, 1, func(o *node.Options) { o.TransactionCheckMax = 2 })
	k := c.dial("n0")
	position := k.half("m")
	k.must(remoting.UnregisterClient, nil, "producerGroup", shopGroup)
	// The checks of another group show that scans have passed with no producer of this one.
	witness := c.dial("n0")
	witness.must(remoting.SendMessageV2, []byte("w"), "a", "other", "b", ordersTopic, "e", 0, "f", message.SysPrepared, "g", 0, "h", 0,
		"i", message.Properties("").With("TRAN_MSG", "true").With("PGROUP", "other"))
	var other int64
	for range 2 {
		c.pass(oneDay)
		other = witness.nextCheck().Position
	}
	require.Equal(t, remoting.NoPermission, k.call(remoting.EndTransaction, nil, "producerGroup", shopGroup, "commitLogOffset", other, "commitOrRollback", 8).Code)
	witness.must(remoting.EndTransaction, nil, "producerGroup", "other", "commitLogOffset", other, "commitOrRollback", message.SysRollback)

	k.beProducer("p")
	for _, count := range []string{"1", "2"} {
		require.Equal(t, count, k.nextCheck().Properties.Get(message.PropertyCheckTimes))
		k.decide(position, 0)
		k.holds(parked)
		c.pass(30 * time.Second)
	}
	require.Equal(t, ordersTopic, k.holds(parked, "m")[0].Properties.Get(message.PropertyRealTopic))
	k.decide(position, message.SysCommit)
	k.holds(ordersTopic)
}

func TestMadeUpIDsAreNotFound(t *testing.T) {
	k := startCluster(t, 1).dial("n0")
	real, timer, half := k.send("m").position, k.send("t", "DELAY=9").position, k.half("h")
	positions := []int64{math.MinInt64, -1, 0, half, 1 << 40, math.MaxInt64}
	for i := range int64(200) {
		positions = append(positions, real-100+i)
	}
	for _, position := range append(positions, timer) {
		reply := k.call(remoting.ViewMessageByID, nil, "offset", position)
		if position == real || position == timer {
			require.NoError(t, reply.Err())
		} else {
			require.ErrorContains(t, reply.Err(), "not found", position)
		}
	}
}

func TestConflictsNameBothClients(t *testing.T) {
	c := startCluster(t, 3, func(o *node.Options) { o.ScanInterval = 50 * time.Millisecond })
	k := c.dial(c.follower())
	type subs = []remoting.Subscription
	tag := func(expression string) subs { return subs{{Topic: ordersTopic, Type: "TAG", Expression: expression}} }
	long := strings.Repeat("x", 300)
	conflict := func() string {
		var group remoting.ConsumerConnections
		require.NoError(t, remoting.Unmarshal(k.must(remoting.GetConsumerConns, nil, "consumerGroup", shopGroup).Body, &group))
		return group.Conflict
	}
	for _, tc := range []struct {
		a, b  subs
		model remoting.Enum
		want  string
	}{
		{tag("x||y"), tag(" y || x"), remoting.Clustering, ""},
		{tag("*"), subs{{Topic: ordersTopic}}, remoting.Clustering, ""},
		{tag("x"), subs{{Topic: ordersTopic, Type: "SQL92", Expression: "x"}}, remoting.Clustering, `client "b" wants "SQL92: x"`},
		{tag(long + "1"), tag(long + "2"), remoting.Clustering, `but client "b" wants "xxx`},
		{tag("x"), subs{{Topic: "other"}}, remoting.Clustering, `in topic "other", client "a" wants nothing but client "b" wants "*"`},
		{tag("x"), nil, remoting.Clustering, `client "b" wants nothing`},
		{tag("x"), tag("x"), remoting.Broadcasting, `client "a" divides the queues but client "b" broadcasts`},
		{tag("x"), tag("last"), remoting.Clustering, `client "a" wants "x" but client "b" wants "last"`},
	} {
		k.join("a", remoting.Clustering, tc.a...)
		k.join("b", tc.model, tc.b...)
		got := conflict()
		require.Contains(t, got, tc.want)
		require.Equal(t, tc.want == "", got == "", got)
	}

	c.killLeader()
	require.Contains(t, conflict(), "last")
	c.until("both leaders have warned", func() bool { return strings.Count(c.logged(), "last") >= 2 })
}
