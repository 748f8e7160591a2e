package client_test

import (
	"context"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/keelmqtest"
)

func TestImportsNothingOfTheServer(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}", ".").Output()
	require.NoError(t, err)
	require.Contains(t, string(out), "keelmq/remoting")
	for path := range strings.FieldsSeq(string(out)) {
		assert.Regexp(t, `^(github.com/(keelmq/keelmq/(client|message|remoting|acl|internal/secure)$|klauspost/compress|pierrec/lz4)|golang.org/x/(sync|text|time/rate|crypto/cryptobyte))`, path)
	}
}

// deadAddr is a port that this test owns and on which nothing listens.
func deadAddr(t *testing.T) string {
	ports, err := procs.Reserve(1)
	require.NoError(t, err)
	t.Cleanup(ports.Release)
	return ports.Addr(0)
}

func TestConnect(t *testing.T) {
	f, dead := setUp(t, 1), deadAddr(t)
	for _, namesrv := range []string{"", "localhost", "127.0.0.1:port", "http://127.0.0.1:1"} {
		_, err := client.Connect(f.ctx, namesrv)
		assert.ErrorIs(t, err, client.ErrInvalid, namesrv)
	}
	_, err := client.Connect(f.ctx, dead)
	assert.ErrorIs(t, err, client.ErrUnavailable)
	assert.ErrorContains(t, err, dead)

	c, err := client.Connect(f.ctx, " "+dead+", "+f.cluster.NameServers()+";\r\n")
	require.NoError(t, err)
	_, err = c.Topic(f.ctx, topic)
	require.NoError(t, err)
	require.NoError(t, c.Close())
	_, err = c.Topic(f.ctx, topic)
	assert.ErrorIs(t, err, client.ErrClosed)
	_, err = c.NewProducer(f.ctx)
	assert.ErrorIs(t, err, client.ErrClosed)
}

func TestBadOptionsAreRefused(t *testing.T) {
	f := setUp(t, 1)
	for i, option := range []client.ProducerOption{
		client.WithSendTimeout(time.Hour), client.WithBufferSize(0), client.WithBatchSize(-1),
		client.WithCompression(7, 0), client.WithTransactions("payments", nil),
	} {
		_, err := f.NewProducer(f.ctx, option)
		assert.ErrorIs(t, err, client.ErrInvalid, i)
	}
	for i, option := range []client.ConsumerOption{
		client.WithConcurrency(0), client.WithMaxRetries(-1), client.WithCommitInterval(0), client.WithTags("||"),
		client.WithSubscription(client.Subscription{Topic: topic}),
		client.WithSubscription(client.Subscription{Topic: "other", Tags: "a", SQL: "a = 1"}),
	} {
		_, err := f.NewConsumer(f.ctx, group, topic, option)
		assert.ErrorIs(t, err, client.ErrInvalid, i)
	}
	_, err := f.NewConsumer(f.ctx, "", topic)
	assert.ErrorIs(t, err, client.ErrInvalid)
	_, err = f.NewConsumer(f.ctx, group, "missing")
	assert.ErrorIs(t, err, client.ErrTopicNotFound)
}

func TestTopicLife(t *testing.T) {
	f := setUp(t, 2)
	require.NoError(t, f.CreateTopic(f.ctx, topic, client.TopicSettings{Queues: 2}))
	require.ErrorIs(t, f.CreateTopic(f.ctx, topic, client.TopicSettings{Queues: 3}), client.ErrTopicExists)
	p := f.producer()
	_, err := p.Send(f.ctx, text("x"))
	require.NoError(t, err)

	require.NoError(t, f.UpdateTopic(f.ctx, topic, client.TopicSettings{Permission: client.ReadOnly}))
	topics, err := f.Topics(f.ctx)
	require.NoError(t, err)
	assert.Contains(t, topics, client.Topic{Name: topic, Broker: "broker-a", ReadQueues: 2, WriteQueues: 2, Permission: client.ReadOnly})
	for range 2 { // refused by the broker, and then by the route
		_, err = p.Send(f.ctx, text("x"))
		assert.ErrorIs(t, err, client.ErrPermission)
	}

	require.NoError(t, f.DeleteTopic(f.ctx, topic))
	assert.ErrorIs(t, f.DeleteTopic(f.ctx, topic), client.ErrTopicNotFound)
	assert.ErrorIs(t, f.UpdateTopic(f.ctx, topic, client.TopicSettings{Queues: 1}), client.ErrTopicNotFound)
	require.NoError(t, f.CreateTopic(f.ctx, topic, client.TopicSettings{}))
	assert.Empty(t, f.read(topic))
}

func TestCloseLeavesNoGoroutine(t *testing.T) {
	cluster := keelmqtest.Start(t)
	f := attach(t, cluster, 4)
	before := goleak.IgnoreCurrent()
	c, err := client.Connect(f.ctx, cluster.NameServers())
	require.NoError(t, err)
	p, err := c.NewProducer(f.ctx, decide(client.Commit), client.WithCompression(client.Zstd, 0))
	require.NoError(t, err)
	consumer, err := c.NewConsumer(f.ctx, group, topic, client.WithOrder())
	require.NoError(t, err)
	_, err = c.NewReader(f.ctx, topic)
	require.NoError(t, err)
	begun := f.run(consumer, func(context.Context, *client.Delivery) error { return errFailed })
	require.NoError(t, p.SendOneWay(f.ctx, text(strings.Repeat("x", 1000))))
	f.await(begun, 1)
	require.NoError(t, c.Close())
	_, err = cluster.KillLeader(f.ctx)
	require.NoError(t, err)
	require.NoError(t, f.Close())
	goleak.VerifyNone(t, before)
}
