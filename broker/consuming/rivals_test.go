package consuming_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/broker"
	"github.com/keelmq/keelmq/broker/brokertest"
	"github.com/keelmq/keelmq/broker/consuming"
	"github.com/keelmq/keelmq/broker/groups"
	"github.com/keelmq/keelmq/fsm"
)

func (f fixture) subscribe(c *brokertest.Consumer, id, kind, expression string) *brokertest.Consumer {
	require.NoError(f.t, c.Heartbeat(queue.Group, id, fsm.Subscription{Topic: queue.Topic, Type: kind, Expression: expression}))
	return c
}

func TestNoMemberSkipsWhatAnotherWants(t *testing.T) {
	for name, wide := range map[string]fsm.Filter{"tags": {Expression: "a || b"}, "SQL": {Type: fsm.ExpressionSQL92, Expression: "TAGS <> 'c'"}} {
		t.Run(name, func(t *testing.T) {
			f := start(t)
			f.store("a", "c", "b", "a")
			old := f.subscribe(f.ConnectConsumer(f.Admin), "old", "", "a")
			updated := f.subscribe(f.ConnectConsumer(f.Admin), "updated", wide.Type, wide.Expression)

			require.Equal(t, found(4, "a", "b", "a"), pull(updated, 0))
			require.Equal(t, found(2, "a"), pull(old, 0), "nobody wants c")
			require.Equal(t, outcome{status: consuming.NothingNew, next: 2}, pull(old, 2))
			require.Equal(t, found(2, "a"), <-pullWith(old, consuming.PullRequest{OwnSubscription: true, Subscription: fsm.Subscription{Expression: "a"}}))
			require.Equal(t, found(2, "a"), pull(f.ConnectConsumer(f.Admin), 0), "before its heartbeat, it may be either")

			held := hold(old, 2)
			f.subscribe(old, "old", wide.Type, wide.Expression)
			require.Equal(t, found(4, "b", "a"), <-held)
		})
	}
}

func TestAMessageIsPassedOnceNoMemberWantsIt(t *testing.T) {
	f := start(t)
	f.store("b", "a")
	old := f.member()
	held := hold(f.subscribe(f.ConnectConsumer(f.Admin), "updated", "", "a"), 0)
	require.Equal(t, found(2, "b", "a"), pull(old, 0))
	require.Empty(t, held)
	require.NoError(t, old.Conn.HungUp())
	require.Equal(t, found(2, "a"), <-held)
}

func TestAQueueThatNobodyReadsStartsWhereItsFirstSubscriberCame(t *testing.T) {
	t.Parallel()
	f := fixture{brokertest.Start(t, func(o *broker.Options) { o.Retention = 50 * time.Millisecond }), t}
	f.CreateTopic(queue.Topic, 1)
	f.store("expires")
	f.Eventually(func() bool { return f.Replica.Extent(queue.Topic, 0).Min == 1 }, "the message expires")
	f.ConnectConsumer(f.Admin).Join(queue.Group, "old", "another")

	c := f.ConnectConsumer(f.Admin)
	require.NoError(t, f.Groups.Heartbeat(c.Conn, c.Who, groups.Heartbeat{Client: fsm.Client{ClientID: "updated"}, Consumers: []fsm.Consumer{{
		Group: queue.Group, ConsumeType: fsm.ConsumePassively, MessageModel: fsm.Clustering, ConsumeFrom: fsm.ConsumeFromLast,
		Subscriptions: []fsm.Subscription{{Topic: queue.Topic, Expression: "*"}},
	}}}))
	f.store("wanted")
	start, err := c.Reader.GroupOffset(c.Who, queue, true)
	require.NoError(t, err)
	require.Equal(t, consuming.Start{Offset: 1, Settled: true}, start)
}
