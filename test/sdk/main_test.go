// Package sdk tests package client against RocketMQ's own brokers and clients,
// and benchmarks it against the official Go client.
package sdk

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/internal/procs/procstest"
)

const (
	patience = time.Minute
	tick     = 10 * time.Millisecond
)

func TestMain(m *testing.M) { procstest.Main(m) }

func testContext(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	t.Cleanup(cancel)
	return ctx
}

func connect(t testing.TB, nameServers []string, options ...client.Option) *client.Client {
	t.Helper()
	options = append(options, client.WithTimeout(patience), client.WithErrorHandler(func(err error) { t.Log(err) }))
	c, err := client.Connect(t.Context(), strings.Join(nameServers, ";"), options...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, c.Close()) })
	return c
}

func newTopic(t testing.TB, c *client.Client, queues int) string {
	t.Helper()
	name := strings.NewReplacer("/", "_", ".", "_", "#", "_", "=", "_").Replace(t.Name())
	require.NoError(t, c.CreateTopic(t.Context(), name, client.TopicSettings{Queues: queues}))
	return name
}

func newProducer(t testing.TB, c *client.Client, options ...client.ProducerOption) *client.Producer {
	t.Helper()
	p, err := c.NewProducer(t.Context(), options...)
	require.NoError(t, err)
	return p
}

// inbox runs a consumer and keeps what it handles.
type inbox struct {
	*client.Consumer
	mu  sync.Mutex
	got []*client.Delivery
}

func consume(t testing.TB, c *client.Client, group, topic string, handle client.Handler, options ...client.ConsumerOption) *inbox {
	t.Helper()
	consumer, err := c.NewConsumer(t.Context(), group, topic, options...)
	require.NoError(t, err)
	in, done := &inbox{Consumer: consumer}, make(chan error)
	go func() {
		done <- consumer.Run(t.Context(), func(ctx context.Context, d *client.Delivery) error {
			in.mu.Lock()
			in.got = append(in.got, d)
			in.mu.Unlock()
			if handle == nil {
				return nil
			}
			return handle(ctx, d)
		})
	}()
	t.Cleanup(func() { require.NoError(t, <-done) })
	return in
}

func (in *inbox) all() []*client.Delivery {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.got[:len(in.got):len(in.got)]
}

func (in *inbox) await(t testing.TB, count int) []*client.Delivery {
	t.Helper()
	require.Eventually(t, func() bool { return len(in.all()) >= count }, patience, tick, "waiting for %d messages", count)
	return in.all()
}

func readAll(t testing.TB, c *client.Client, topic string, options ...client.ConsumerOption) (all []*client.Delivery) {
	t.Helper()
	reader, err := c.NewReader(t.Context(), topic, append(options, client.WithStopAtEnd())...)
	require.NoError(t, err)
	defer reader.Close()
	for d, err := range reader.Messages(testContext(t)) {
		require.NoError(t, err)
		all = append(all, d)
	}
	return all
}

func bodies(deliveries []*client.Delivery) (all []string) {
	for _, d := range deliveries {
		all = append(all, string(d.Body))
	}
	return all
}
