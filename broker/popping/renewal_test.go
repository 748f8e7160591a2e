package popping_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/broker"
	"github.com/keelmq/keelmq/broker/brokertest"
	"github.com/keelmq/keelmq/broker/popping"
	"github.com/keelmq/keelmq/fsm"
)

func (f *fixture) pushConsumer(attemptID string) *brokertest.Popper {
	c := f.consumer()
	c.Request.ClientID, c.Request.Renew, c.Request.AttemptID = "push", true, attemptID
	return c
}

func (f *fixture) isRenewed(d popping.Delivery) bool {
	m, _ := f.Replica.Standing(fsm.Delivery{GroupQueue: queue, Offset: d.Handle.Offset, Receipt: d.Handle.Receipt})
	return m.Holder != 0 && m.Until > f.Replica.PopTotals().Clock+2*time.Hour.Milliseconds()
}

// renewed returns messages whose reply has been confirmed.
func (f *fixture) renewed() []popping.Delivery {
	c := f.pushConsumer("first")
	got := c.Receive()
	c.Request.AttemptID = "second"
	require.Empty(f.t, c.Receive())
	f.Eventually(func() bool { return f.isRenewed(got[len(got)-1]) }, "the renewal")
	return got
}

func TestRenewalOutlastsTheLeaderAndEndsWithItsClient(t *testing.T) {
	f := start(t)
	f.store("failed", "held")
	got := f.renewed()
	f.Restart()
	c := f.consumer()
	require.Empty(t, c.Receive())
	require.True(t, f.isRenewed(got[1]))

	require.NoError(t, c.Hide(got[0], time.Hour, false))
	require.NoError(t, f.Popping.Release(f.Admin, group, "push"))
	requireBodies(t, c.Await(), "held")
}

func TestASilentClientLosesItsMessages(t *testing.T) {
	f := start(t)
	f.store("a")
	f.renewed()
	f.RestartWith(func(o *broker.Options) { o.RenewalGrace = 50 * time.Millisecond })
	require.Equal(t, int32(2), f.consumer().Await()[0].Attempt)
}

func TestALostReplyIsNotRenewed(t *testing.T) {
	f := start(t, func(o *broker.Options) { o.RenewalGrace = 300 * time.Millisecond })
	f.store("a")
	f.pushConsumer("lost").Receive()
	reconnected := f.pushConsumer("next")
	f.Eventually(func() bool {
		got, _ := reconnected.Try(t.Context(), reconnected.Request)
		return len(got) == 1
	}, "the message returns though its client lives")
}

func TestARepeatedAttemptGetsItsMessagesAgain(t *testing.T) {
	f := start(t)
	f.configure(func(s *fsm.GroupSettings) { s.Orderly = true })
	f.store("a1", "a2")
	first := requireBodies(t, f.pushConsumer("attempt").Receive(), "a1", "a2")
	require.Empty(t, f.pushConsumer("another").Receive())
	require.Equal(t, first, f.pushConsumer("attempt").Receive())
	f.Restart()
	require.Equal(t, first, f.pushConsumer("attempt").Receive())
}

func TestAReplyThatCameTooLateIsNotRenewed(t *testing.T) {
	f := start(t, func(o *broker.Options) { o.RenewalGrace = 300 * time.Millisecond })
	f.store("a")
	c := f.pushConsumer("given up")
	c.Request.Patience = -time.Second
	c.Receive()
	c.Request.AttemptID, c.Request.Patience = "next", 0
	f.Eventually(func() bool {
		got, _ := c.Try(t.Context(), c.Request)
		return len(got) == 1
	}, "the message returns though its connection lives")
}
