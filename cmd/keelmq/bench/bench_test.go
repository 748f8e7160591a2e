package bench

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/keelmqtest"
)

// measured gives a run longer if it saw no reply, since a stall of the machine can fill a short one.
func measured(ctx context.Context, workload func(context.Context, *client.Client, Options) (Result, error), mq *client.Client, o Options) (Result, error) {
	for ; ; o.Duration *= 2 {
		result, err := workload(ctx, mq, o)
		if !errors.Is(err, ErrNoMessages) || o.Duration > 30*time.Second {
			return result, err
		}
	}
}

func TestCountsAgreeWithTheBroker(t *testing.T) {
	for _, batch := range []int{1, 3} {
		ctx, mq := t.Context(), keelmqtest.Start(t).Client()
		o := Options{Topic: "t", Queues: 3, Size: 40, Batch: batch, InFlight: 2, Connections: 2, Pull: 7, Duration: 500 * time.Millisecond}
		sent, err := measured(ctx, Send, mq, o)
		require.NoError(t, err)
		require.Zero(t, sent.Errors)
		// Whatever was still in flight is stored before this, or refused.
		require.NoError(t, mq.UpdateTopic(ctx, o.Topic, client.TopicSettings{Permission: client.ReadOnly}))

		reader, err := mq.NewReader(ctx, o.Topic, client.WithStopAtEnd())
		require.NoError(t, err)
		ids := map[string]bool{}
		for d, err := range reader.Messages(ctx) {
			require.NoError(t, err)
			require.Len(t, d.Body, o.Size)
			require.False(t, ids[d.ID], "each message has its own ID")
			ids[d.ID] = true
		}
		assert.GreaterOrEqual(t, len(ids), int(sent.Messages))

		o.Duration = time.Minute
		read, err := Read(ctx, mq, o)
		require.NoError(t, err)
		assert.EqualValues(t, len(ids), read.Messages)
	}
}
