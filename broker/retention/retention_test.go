package retention_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/broker"
	"github.com/keelmq/keelmq/broker/brokertest"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/store"
)

func TestOldMessagesGoAndPendingOnesAreCarriedForward(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t, func(o *broker.Options) { o.Retention = 100 * time.Millisecond })
	b.CreateTopic("orders", 1)
	p := b.Producer(b.Admin)
	half := p.Store(brokertest.Half("orders", "pending"))
	p.Store(brokertest.Message("orders", "old"))
	b.Eventually(func() bool {
		holds, _ := b.Replica.QueueHoldsMessages("orders", 0)
		return !holds
	}, "the old message goes")

	record, err := b.Pending.Read(b.Replica.Records(), fsm.Handle{Position: half})
	for errors.Is(err, store.ErrNotFound) && b.Replica.HalfAt(half).Position == half { // it was moved again during the read
		record, err = b.Pending.Read(b.Replica.Records(), fsm.Handle{Position: half})
	}
	require.NoError(t, err)
	require.Equal(t, "pending", string(record.Body))
}
