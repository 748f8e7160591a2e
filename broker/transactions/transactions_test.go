package transactions_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/broker"
	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/brokertest"
	"github.com/keelmq/keelmq/broker/transactions"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
)

func end(b *brokertest.Broker, who access.Principal, group string, position int64, decision transactions.Decision) error {
	return brokertest.Await(func(done func(error)) error { return b.Transactions.End(who, group, position, decision, done) })
}

func TestTheFirstDecisionStands(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	b.CreateTopic("orders", 1)
	p := b.Producer(b.Admin)
	yes, no := p.Store(brokertest.Half("orders", "yes")), p.Store(brokertest.Half("orders", "no"))
	brokertest.Refused(t, message.Forbidden, end(b, b.Admin, "others", yes, transactions.RollBack))
	brokertest.Refused(t, message.Forbidden, end(b, b.Account("stranger", nil, nil), brokertest.ProducerGroup, yes, transactions.RollBack))
	require.Empty(t, b.Bodies("orders", 0))

	require.NoError(t, end(b, b.Admin, brokertest.ProducerGroup, no, transactions.RollBack))
	for _, position := range []int64{yes, no, yes} {
		require.NoError(t, end(b, b.Admin, brokertest.ProducerGroup, position, transactions.Commit))
	}
	require.Equal(t, []string{"yes"}, b.Bodies("orders", 0))
}

func TestATransactionThatNobodyDecidesIsCheckedAndSetAside(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t, func(o *broker.Options) {
		o.TransactionTimeout, o.TransactionCheckInterval, o.TransactionCheckMax = 10*time.Millisecond, 10*time.Millisecond, 2
	})
	b.CreateTopic("orders", 1)
	stranger := b.Producer(b.Account("stranger", nil, nil))
	require.NoError(t, b.Groups.TouchProducer(stranger.Conn, stranger.Principal(), brokertest.ProducerGroup, fsm.Client{ClientID: "s"}))
	p := b.Producer(b.Admin)
	position := p.Store(brokertest.Half("orders", "m"))

	b.Eventually(func() bool { return len(b.Messages(message.UndecidedTopic, 0)) == 1 }, "the message is set aside")
	require.Len(t, p.Checks, 2)
	require.Equal(t, position, <-p.Checks)
	require.Empty(t, stranger.Checks, "a check carries the message")
	require.Empty(t, b.Bodies("orders", 0))
}

func TestClocksThatGoBackNeitherHurryNorStopChecks(t *testing.T) {
	t.Parallel()
	var back atomic.Int64
	b := brokertest.Start(t, func(o *broker.Options) {
		o.TransactionTimeout = 300 * time.Millisecond
		o.Clock = func() time.Time { return time.Now().Add(-time.Duration(back.Load())) }
	})
	b.CreateTopic("orders", 1)
	p := b.Producer(b.Admin)
	immune := brokertest.Half("orders", "immune")
	immune.Record.Properties = immune.Record.Properties.With(message.PropertyCheckImmunity, "3600")
	p.Store(immune)
	ordinary := p.Store(brokertest.Half("orders", "ordinary"))
	back.Store(int64(200 * time.Hour))
	require.Equal(t, ordinary, <-p.Checks, "the earlier half would have been checked first")
}
