package client_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/client"
)

func TestAFailedMessageIsNotReportedAsPassed(t *testing.T) {
	f := setUp(t, 1)
	f.send("fine", "fails")
	c := f.consumer(client.WithRetryLevel(18))
	taken := f.take(c, 2)
	taken[0].Ack()
	taken[1].Nack()
	require.NoError(t, c.Commit(f.ctx))
	for i, state := range []string{client.Passed, client.RetryPending} {
		fates, err := f.Fates(f.ctx, taken[i])
		require.NoError(t, err)
		require.Equal(t, []client.Fate{{Group: group, State: state}}, fates)
	}
}

func TestABroadcastGroupsResetClaimsNoOffsetThatItCannotKnow(t *testing.T) {
	f := setUp(t, 1)
	f.send("one", "two")
	c := f.consumer(client.WithBroadcast())
	got := f.run(c, func(context.Context, *client.Delivery) error { return nil })
	f.await(got, 2)
	plan := func() []client.Move {
		moves, err := f.PlanReset(f.ctx, group, topic, client.AllQueues, client.AtOffset(1))
		require.NoError(t, err)
		require.EqualValues(t, client.UnknownOffset, moves[0].From)
		return moves
	}
	require.NoError(t, f.Reset(f.ctx, group, plan()))
	require.Equal(t, "two", string(f.await(got, 3)[2].Body))
	require.NoError(t, c.Close())
	plan()
}
