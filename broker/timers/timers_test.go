package timers_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/broker"
	"github.com/keelmq/keelmq/broker/brokertest"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
)

func TestATimerFiresWhenDueUnlessRecalled(t *testing.T) {
	t.Parallel()
	var ahead atomic.Int64
	b := brokertest.Start(t, func(o *broker.Options) {
		o.Clock = func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }
	})
	b.CreateTopic("orders", 1)
	delayed := func(body, seconds string) fsm.Handle {
		receipt, err := b.Producer(b.Admin).Send(brokertest.Message("orders", body, message.PropertyTimerDelaySec, seconds, message.PropertyUniqueKey, body))
		require.NoError(t, err)
		return fsm.Handle{Due: receipt.Plan.Due, Position: receipt.Results[0].Position}
	}
	recalled, fired := delayed("recalled", "3000"), delayed("fired", "3600")
	delayed("later", "86400")

	_, err := b.Timers.Recall(b.Account("stranger", nil, nil), "orders", recalled)
	brokertest.Refused(t, message.Forbidden, err)
	id, err := b.Timers.Recall(b.Admin, "orders", recalled)
	require.NoError(t, err)
	require.Equal(t, "recalled", id)
	require.Empty(t, b.Bodies("orders", 0))

	ahead.Store(int64(2 * time.Hour))
	b.Restart()
	b.Eventually(func() bool { return len(b.Bodies("orders", 0)) > 0 }, "the timer fires")
	require.Equal(t, []string{"fired"}, b.Bodies("orders", 0))
	_, err = b.Timers.Recall(b.Admin, "orders", fired)
	brokertest.Refused(t, message.NotFound, err)
}
