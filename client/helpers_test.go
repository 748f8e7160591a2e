package client_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/keelmqtest"
)

const (
	patience = 30 * time.Second
	tick     = 2 * time.Millisecond
	// topic and group are the names in every test: each has a broker of its own.
	topic = "orders"
	group = "billing"
)

var errFailed = errors.New("the handler failed")

// TestMain fixes the seed. To explore, pass -rapid.seed=0 -rapid.checks=10000.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

// fixture is a broker with one topic, and a client whose traffic passes a tap.
type fixture struct {
	*testing.T
	*client.Client
	ctx     context.Context
	cluster *keelmqtest.Cluster
	tap     *tap
	reports list[error]
}

func setUp(t *testing.T, queues int, options ...client.Option) *fixture {
	t.Parallel()
	return attach(t, keelmqtest.Start(t), queues, options...)
}

func attach(t *testing.T, cluster *keelmqtest.Cluster, queues int, options ...client.Option) *fixture {
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	t.Cleanup(cancel)
	f := &fixture{T: t, ctx: ctx, cluster: cluster, tap: new(tap)}
	var err error
	f.Client, err = client.Connect(ctx, cluster.NameServers(), append([]client.Option{
		client.WithDialer(f.tap.dial), client.WithErrorHandler(f.reports.add), client.WithTimeout(patience),
	}, options...)...)
	require.NoError(t, err)
	t.Cleanup(func() {
		f.tap.set(nil)
		require.NoError(t, f.Close())
	})
	require.NoError(t, f.CreateTopic(ctx, topic, client.TopicSettings{Queues: queues}))
	return f
}

func (f *fixture) eventually(condition func() bool, what string) {
	f.Helper()
	require.Eventually(f, condition, patience, tick, what)
}

func (f *fixture) producer(options ...client.ProducerOption) *client.Producer {
	f.Helper()
	p, err := f.NewProducer(f.ctx, options...)
	require.NoError(f, err)
	return p
}

func (f *fixture) consumer(options ...client.ConsumerOption) *client.Consumer {
	f.Helper()
	c, err := f.NewConsumer(f.ctx, group, topic, options...)
	require.NoError(f, err)
	return c
}

func text(body string) client.Message { return client.Message{Topic: topic, Body: []byte(body)} }

// numbers returns from, from+1, ... up to and without to, as text.
func numbers(from, to int) (all []string) {
	for i := from; i < to; i++ {
		all = append(all, strconv.Itoa(i))
	}
	return all
}

func (f *fixture) send(bodies ...string) {
	f.Helper()
	p := f.producer()
	for _, body := range bodies {
		require.NoError(f, p.SendOneWay(f.ctx, text(body)))
	}
	require.NoError(f, p.Close())
}

// read returns what a topic holds.
func (f *fixture) read(topic string, options ...client.ConsumerOption) (all []*client.Delivery) {
	f.Helper()
	reader, err := f.NewReader(f.ctx, topic, append(options, client.WithStopAtEnd())...)
	require.NoError(f, err)
	defer reader.Close()
	for d, err := range reader.Messages(f.ctx) {
		require.NoError(f, err)
		all = append(all, d)
	}
	return all
}

// take returns a consumer's next messages, unsettled.
func (f *fixture) take(c *client.Consumer, count int) (all []*client.Delivery) {
	f.Helper()
	for d, err := range c.Messages(f.ctx) {
		require.NoError(f, err)
		if all = append(all, d); len(all) == count {
			break
		}
	}
	require.Len(f, all, count)
	return all
}

// run handles a consumer's messages in the background, and returns those that it has begun.
func (f *fixture) run(c *client.Consumer, handle client.Handler) *list[*client.Delivery] {
	begun, done := new(list[*client.Delivery]), make(chan struct{})
	go func() {
		defer close(done)
		// Tests that care take the result from Close.
		_ = c.Run(f.ctx, func(ctx context.Context, d *client.Delivery) error {
			begun.add(d)
			if handle == nil {
				return nil
			}
			return handle(ctx, d)
		})
	}()
	f.Cleanup(func() { <-done })
	return begun
}

func (f *fixture) await(l *list[*client.Delivery], count int) []*client.Delivery {
	f.Helper()
	f.eventually(func() bool { return len(l.all()) >= count }, fmt.Sprintf("waiting for %d messages", count))
	return l.all()
}

func (f *fixture) committed() (total int) {
	f.Helper()
	progress, err := f.GroupProgress(f.ctx, group, topic)
	require.NoError(f, err)
	for _, q := range progress {
		total += int(q.Committed)
	}
	return total
}

func bodies(deliveries []*client.Delivery) (all []string) {
	for _, d := range deliveries {
		all = append(all, string(d.Body))
	}
	return all
}

// keyed is the i-th message of a stream that requireKeyOrder can check.
func keyed(i, keys int) client.Message {
	return client.Message{Topic: topic, OrderKey: strconv.Itoa(i % keys), Body: []byte(strconv.Itoa(i / keys))}
}

// requireKeyOrder fails on a gap, a repeat or a swap within any key.
func requireKeyOrder(t *testing.T, deliveries []*client.Delivery, count int) {
	t.Helper()
	next := map[string]int{}
	for _, d := range deliveries {
		require.Equal(t, strconv.Itoa(next[d.OrderKey]), string(d.Body), "key %s", d.OrderKey)
		next[d.OrderKey]++
	}
	require.Len(t, deliveries, count)
}

type list[T any] struct {
	mu    sync.Mutex
	items []T
}

func (l *list[T]) add(item T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.items = append(l.items, item)
}

func (l *list[T]) all() []T {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.items[:len(l.items):len(l.items)]
}
