package consuming_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/broker"
	"github.com/keelmq/keelmq/broker/brokertest"
	"github.com/keelmq/keelmq/message"
)

func TestASwitchBetweenPopAndPullRepeatsNothingAcknowledged(t *testing.T) {
	f := start(t)
	f.store("a", "b", "c", "d", "e")
	c := f.member()
	require.NoError(t, commit(c, 1))

	popper := f.ConnectPopper(f.Admin, queue.Group, queue.Topic)
	got := popper.Receive()
	require.Len(t, got, 4)
	require.NoError(t, popper.Acknowledge(got[0], got[2]))
	brokertest.Refused(t, message.Invalid, commit(c, 1))

	f.store("f")
	require.Equal(t, int64(2), f.Replica.GroupOffset(queue).Offset)
	require.Equal(t, found(6, "c", "e", "f"), pull(c, 2))
	require.NoError(t, commit(c, 3))
	require.Equal(t, found(6, "e", "f"), pull(c, 3))
	require.NoError(t, commit(c, 6))
	require.Zero(t, f.Replica.PopTotals().InFlight)
	require.Empty(t, popper.Receive())
}

func TestASwitchToPullGetsWhatRetentionHasKept(t *testing.T) {
	f := start(t)
	f.store("kept")
	require.Len(t, f.ConnectPopper(f.Admin, queue.Group, queue.Topic).Receive(), 1)
	f.RestartWith(func(o *broker.Options) { o.Retention = 100 * time.Millisecond })
	f.Eventually(func() bool { return f.Replica.PopTotals().KeptBytes > 0 }, "retention copies it")
	f.RestartWith(func(o *broker.Options) { o.Retention = time.Hour })

	pull(f.member(), 0)
	require.Equal(t, []string{"kept"}, f.Bodies(message.RetryTopicPrefix+queue.Group, 0))
	require.Zero(t, f.Replica.PopTotals().InFlight)
}
