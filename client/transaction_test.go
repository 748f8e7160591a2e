package client_test

import (
	"bytes"
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/keelmqtest"
	"github.com/keelmq/keelmq/node"
)

func decide(decision client.Decision) client.ProducerOption {
	return client.WithTransactions("payments", func(context.Context, *client.Delivery) client.Decision { return decision })
}

func TestTransactFollowsTheLocalOutcome(t *testing.T) {
	f := setUp(t, 1)
	p := f.producer(decide(client.Undecided))
	_, err := p.Transact(f.ctx, text("rolled back"), func(context.Context, client.Receipt) error { return errFailed })
	require.Equal(t, errFailed, err)
	ctx, cancel := context.WithCancel(f.ctx)
	r, err := p.Transact(ctx, text("committed"), func(context.Context, client.Receipt) error {
		assert.Empty(t, f.read(topic), "a half message is hidden")
		cancel()
		return nil
	})
	require.NoError(t, err)
	stored := f.read(topic)
	require.Equal(t, []string{"committed"}, bodies(stored))
	assert.Equal(t, r.ID, stored[0].ID)

	_, err = f.producer().Transact(f.ctx, text("x"), nil)
	assert.ErrorIs(t, err, client.ErrInvalid)
}

func TestCheckBackReachesALaterProducer(t *testing.T) {
	t.Parallel()
	f := attach(t, keelmqtest.Start(t, func(o *node.Options) {
		o.TransactionTimeout, o.TransactionCheckInterval, o.TransactionCheckMax = 50*time.Millisecond, 50*time.Millisecond, 1000
	}), 1)
	first := f.producer(decide(client.Undecided))
	half, err := first.Transact(f.ctx, text("in doubt"), func(context.Context, client.Receipt) error { return client.ErrOutcomeUnknown })
	require.ErrorIs(t, err, client.ErrOutcomeUnknown)
	require.NoError(t, first.Close())

	f.producer(client.WithTransactions("payments", func(_ context.Context, d *client.Delivery) client.Decision {
		assert.Equal(t, []string{half.ID, topic, "in doubt"}, []string{d.ID, d.Topic, string(d.Body)})
		return client.Commit
	}))
	assert.Equal(t, []string{"in doubt"}, bodies(f.take(f.consumer(), 1)))
}

func TestRequestsGetTheirOwnReplies(t *testing.T) {
	f := setUp(t, 2)
	p := f.producer(client.WithCompression(client.Zstd, 0))
	f.run(f.consumer(), func(ctx context.Context, d *client.Delivery) error {
		if string(d.Body) == "unanswered" {
			return nil
		}
		return p.Reply(ctx, d, client.Message{Body: bytes.Repeat(d.Body, 100)})
	})
	var askers sync.WaitGroup
	for i := range 20 {
		askers.Go(func() {
			m := text(fmt.Sprint("question ", i))
			if reply, err := p.Request(f.ctx, m); assert.NoError(t, err) {
				assert.Equal(t, bytes.Repeat(m.Body, 100), reply.Body)
			}
		})
	}
	askers.Wait()

	brief, cancel := context.WithTimeout(f.ctx, 100*time.Millisecond)
	defer cancel()
	_, err := p.Request(brief, text("unanswered"))
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	assert.ErrorIs(t, p.Reply(f.ctx, new(client.Delivery), text("x")), client.ErrInvalid)
}
