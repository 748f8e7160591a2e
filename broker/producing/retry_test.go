package producing_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/broker"
	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/brokertest"
	"github.com/keelmq/keelmq/broker/producing"
	"github.com/keelmq/keelmq/message"
)

func TestAFailedMessageIsRetriedThenDeadThenRedrivenOnce(t *testing.T) {
	t.Parallel()
	const retries, dead = message.RetryTopicPrefix + "g", message.DeadLetterPrefix + "g"
	b := brokertest.Start(t, func(o *broker.Options) { o.DelayLevels = []time.Duration{time.Millisecond} })
	b.CreateTopic("orders", 1)
	sendBack := func(who access.Principal, position int64) error {
		return brokertest.Await(func(done func(error)) error {
			return b.Producing.SendBack(who, producing.SendBack{Group: "g", Position: position, RetryLimit: 1}, done)
		})
	}
	position := b.Producer(b.Admin).Store(brokertest.Message("orders", "m"))
	brokertest.Refused(t, message.Forbidden, sendBack(b.Account("stranger", nil, acl.Rights{"g": acl.Sub}), position))

	require.NoError(t, sendBack(b.Admin, position))
	b.Eventually(func() bool { return len(b.Messages(retries, 0)) == 1 }, "the retry")
	retry := b.Messages(retries, 0)[0]
	require.Equal(t, "orders", retry.Properties.Get(message.PropertyRetryTopic))
	require.NoError(t, sendBack(b.Admin, retry.Position))
	require.Equal(t, []string{"m"}, b.Bodies(dead, 0))

	for _, want := range []int64{1, 0} {
		count, next, err := b.Producing.Redrive(b.Admin, "g", 0, 1)
		require.NoError(t, err)
		require.Equal(t, []int64{want, 1}, []int64{count, next})
	}
	require.Equal(t, []string{"m", "m"}, b.Bodies(retries, 0))
	require.Zero(t, b.Messages(retries, 0)[1].ReconsumeTimes)
}
