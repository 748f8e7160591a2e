package pending_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/broker"
	"github.com/keelmq/keelmq/broker/brokertest"
	"github.com/keelmq/keelmq/broker/pending"
	"github.com/keelmq/keelmq/broker/topics"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
)

func TestAnOperatorListsAndDecidesWhatMatches(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	p := b.Producer(b.Admin)
	for _, topic := range []string{"a", "b"} {
		b.CreateTopic(topic, 1)
		p.Store(brokertest.Half(topic, "half"))
		p.Store(brokertest.Message(topic, "timer", message.PropertyTimerDelaySec, "3600"))
	}
	counts := func(page pending.Page, err error) []int {
		require.NoError(t, err)
		return []int{page.TimerCount, page.TransactionCount}
	}
	in := func(topic string) pending.Query {
		return pending.Query{Filter: pending.Filter{Topic: topic}, Timers: 9, Transactions: 9}
	}
	_, err := b.Pending.CancelTimers(b.Account("user", acl.Rights{acl.Others: acl.PubSub}, nil), in(""))
	brokertest.Refused(t, message.Forbidden, err)
	require.Equal(t, []int{2, 2}, counts(b.Pending.List(b.Admin, in(""))))

	require.Equal(t, []int{1, 0}, counts(b.Pending.CancelTimers(b.Admin, in("a"))))
	require.Equal(t, []int{0, 1}, counts(b.Transactions.CommitMatching(b.Admin, in("a"))))
	require.Equal(t, []int{0, 1}, counts(b.Pending.RollBackHalves(b.Admin, in(""))))
	require.Equal(t, []int{1, 0}, counts(b.Pending.List(b.Admin, in(""))))
	require.Equal(t, []string{"half"}, b.Bodies("a", 0))
	require.Empty(t, b.Bodies("b", 0))
}

func TestATopicAtItsShareLeavesRoomForOthers(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t, func(o *broker.Options) { o.Memory = 64 << 10 })
	require.NoError(t, b.Topics.Put(fsm.PutTopic{Config: topics.Plain("noisy", 1)})) // the quota is as small as the memory
	p := b.Producer(b.Admin)
	var err error
	for i := 0; i < 1000 && err == nil; i++ {
		_, err = p.Send(brokertest.Message("noisy", "m", message.PropertyTimerDelaySec, "3600"))
	}
	brokertest.Refused(t, message.Unavailable, err)
	p.Store(brokertest.Message(message.TraceTopic, "m", message.PropertyTimerDelaySec, "3600"))
}
