package sdk

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/internal/procs/procstest"
	"github.com/keelmq/keelmq/test/driver"
	"github.com/keelmq/keelmq/test/rocketmq"
)

// stock is a RocketMQ name server and broker.
type stock struct {
	*client.Client
	nameServers []string
}

func TestStockBroker(t *testing.T) {
	t.Parallel()
	for _, release := range rocketmq.Releases {
		t.Run(release.Server, func(t *testing.T) {
			t.Parallel()
			home := t.TempDir()
			nameServer := release.NewNameServer(t, home)
			nameServer.Start(t)
			s := stock{nameServers: []string{nameServer.Addr}}
			release.NewBroker(t, home, "broker-a", "enablePropertyFilter=true", "transactionCheckInterval=500",
				"transactionTimeOut=500", "recallMessageEnable=true").Start(t, s.nameServers)
			s.Client = connect(t, s.nameServers)
			require.Eventually(t, func() bool {
				brokers, err := s.Brokers(t.Context())
				return err == nil && len(brokers) == 1
			}, patience, tick)

			t.Run("topics", s.topics)
			t.Run("order", s.order)
			t.Run("filters", s.filters)
			t.Run("compression", s.compression)
			t.Run("retry", s.retry)
			t.Run("transactions", s.transactions)
			t.Run("request", s.request)
			t.Run("cli", s.cli)
			if release == rocketmq.V5 {
				t.Run("timers", s.timers)
			} else {
				t.Run("java member", s.javaMember)
			}
		})
	}
}

// holds waits until a topic can be read up to count messages: RocketMQ
// acknowledges a send before it has indexed it.
func (s stock) holds(t *testing.T, topic string, count int64) {
	t.Helper()
	require.Eventually(t, func() bool {
		queues, err := s.TopicQueues(t.Context(), topic)
		var total int64
		for _, q := range queues {
			total += q.MaxOffset
		}
		return err == nil && total == count
	}, patience, tick)
}

func (s stock) topics(t *testing.T) {
	ctx, topic := testContext(t), newTopic(t, s.Client, 2)
	require.NoError(t, s.UpdateTopic(ctx, topic, client.TopicSettings{Queues: 3}))
	topics, err := s.Topics(ctx)
	require.NoError(t, err)
	assert.Contains(t, topics, client.Topic{Name: topic, Broker: "broker-a", ReadQueues: 3, WriteQueues: 3, Permission: client.ReadWrite})
	require.NoError(t, s.DeleteTopic(ctx, topic))
	_, err = s.Topic(ctx, topic)
	require.ErrorIs(t, err, client.ErrTopicNotFound)

	_, err = newProducer(t, s.Client).Send(ctx, client.Message{Topic: topic + "_new", Body: []byte("creates it")})
	require.NoError(t, err)
	s.holds(t, topic+"_new", 1)

	_, err = s.TransferLeader(ctx, "broker-a", "")
	require.ErrorIs(t, err, client.ErrUnsupported)
}

func (s stock) order(t *testing.T) {
	const keys, count = 7, 2000
	ctx, topic, p := testContext(t), newTopic(t, s.Client, 4), newProducer(t, s.Client)
	receipts := make([]client.Receipt, count)
	for i := range count {
		m := client.Message{Topic: topic, OrderKey: strconv.Itoa(i % keys), Body: []byte(strconv.Itoa(i))}
		require.NoError(t, p.SendAsync(ctx, m, func(r client.Receipt, err error) {
			assert.NoError(t, err)
			receipts[i] = r
		}))
	}
	require.NoError(t, p.Flush(ctx))
	in := consume(t, s.Client, topic, topic, nil, client.WithOrder())
	seen := map[string]int{}
	for _, d := range in.await(t, count) {
		key, _ := strconv.Atoi(d.OrderKey)
		i := key + keys*seen[d.OrderKey]
		require.Equal(t, strconv.Itoa(i), string(d.Body))
		require.Equal(t, receipts[i], client.Receipt{ID: d.ID, Queue: d.Queue, Offset: d.Offset, OffsetID: d.OffsetID()})
		seen[d.OrderKey]++
	}
	// RocketMQ can lose one of a group's first commits if they come together. Close repeats them.
	require.NoError(t, in.Commit(ctx))
	require.NoError(t, in.Close())

	// The next member gets the locks, and resumes.
	_, err := p.Send(ctx, client.Message{Topic: topic, Body: []byte("later")})
	require.NoError(t, err)
	assert.Equal(t, []string{"later"}, bodies(consume(t, s.Client, topic, topic, nil, client.WithOrder()).await(t, 1)))
}

func (s stock) filters(t *testing.T) {
	topic, p := newTopic(t, s.Client, 1), newProducer(t, s.Client)
	// "Aa" and "BB" have the same hash in Java.
	for i, tag := range []string{"Aa", "BB", "已付"} {
		_, err := p.Send(t.Context(), client.Message{Topic: topic, Tag: tag, Body: []byte(tag), Properties: map[string]string{"n": strconv.Itoa(i)}})
		require.NoError(t, err)
	}
	s.holds(t, topic, 3)
	assert.Equal(t, []string{"Aa", "已付"}, bodies(readAll(t, s.Client, topic, client.WithTags("Aa || 已付"))))
	assert.Equal(t, []string{"BB"}, bodies(readAll(t, s.Client, topic, client.WithSQL("n = 1"))))
	assert.Equal(t, []string{"已付"}, bodies(readAll(t, s.Client, topic, client.WithStart(client.AtOffset(2)))))
	_, err := s.NewReader(t.Context(), topic, client.WithSQL("n = = 1"))
	require.ErrorIs(t, err, client.ErrInvalid)
}

func (s stock) compression(t *testing.T) {
	const count = 20 // enough to be batched
	topic, body := newTopic(t, s.Client, 1), bytes.Repeat([]byte("keel "), 2000)
	for _, codec := range []client.Compression{client.Zlib, client.LZ4, client.Zstd} {
		p := newProducer(t, s.Client, client.WithCompression(codec, 0))
		for range count {
			require.NoError(t, p.SendOneWay(t.Context(), client.Message{Topic: topic, Body: body}))
		}
		require.NoError(t, p.Close())
	}
	for _, d := range consume(t, s.Client, topic, topic, nil).await(t, 3*count) {
		require.Equal(t, body, d.Body)
	}
}

func (s stock) retry(t *testing.T) {
	topic := newTopic(t, s.Client, 1)
	in := consume(t, s.Client, topic, topic, func(context.Context, *client.Delivery) error { return errors.New("no") },
		client.WithMaxRetries(1), client.WithRetryLevel(1))
	sent, err := newProducer(t, s.Client).Send(t.Context(), client.Message{Topic: topic, Body: []byte("poison")})
	require.NoError(t, err)
	again := in.await(t, 2)[1]
	assert.Equal(t, []any{sent.ID, topic, 1}, []any{again.ID, again.Topic, again.Retries})
	s.holds(t, "%DLQ%"+topic, 1)
}

func (s stock) transactions(t *testing.T) {
	topic := newTopic(t, s.Client, 1)
	p := newProducer(t, s.Client, client.WithTransactions(topic, func(_ context.Context, half *client.Delivery) client.Decision {
		if string(half.Body) == "rolled back" {
			return client.Rollback
		}
		return client.Commit
	}))
	for body, outcome := range map[string]error{"rolled back": errors.New("no"), "committed": nil, "checked": client.ErrOutcomeUnknown} {
		_, err := p.Transact(t.Context(), client.Message{Topic: topic, Body: []byte(body)},
			func(context.Context, client.Receipt) error { return outcome })
		require.ErrorIs(t, err, outcome)
	}
	// RocketMQ commits twice if a check-back overtakes the first decision.
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		seen := map[string]bool{}
		for _, body := range bodies(readAll(t, s.Client, topic)) {
			seen[body] = true
		}
		assert.Equal(c, map[string]bool{"committed": true, "checked": true}, seen)
	}, patience, 10*tick)
}

func (s stock) request(t *testing.T) {
	topic, replier := newTopic(t, s.Client, 1), newProducer(t, s.Client)
	consume(t, s.Client, topic, topic, func(ctx context.Context, d *client.Delivery) error {
		err := replier.Reply(ctx, d, client.Message{Body: bytes.ToUpper(d.Body)})
		assert.NoError(t, err)
		return err
	})
	reply, err := newProducer(t, s.Client).Request(testContext(t), client.Message{Topic: topic, Body: []byte("ping")})
	require.NoError(t, err)
	assert.Equal(t, "PING", string(reply.Body))
}

func (s stock) timers(t *testing.T) {
	ctx, topic, p := testContext(t), newTopic(t, s.Client, 1), newProducer(t, s.Client)
	recalled, err := p.Send(ctx, client.Message{Topic: topic, Body: []byte("recalled"), Delay: time.Hour})
	require.NoError(t, err)
	require.NoError(t, p.Recall(ctx, recalled))
	_, err = p.Send(ctx, client.Message{Topic: topic, Body: []byte("due"), Delay: 2 * time.Second})
	require.NoError(t, err)
	d := consume(t, s.Client, topic, topic, nil).await(t, 1)[0]
	assert.Equal(t, "due", string(d.Body))
	assert.Greater(t, d.StoredAt.Sub(d.SentAt), 500*time.Millisecond, "RocketMQ rounds down to a second")
}

// RocketMQ filters a Java member's pulls by the group's newest subscription, here the SDK's.
func (s stock) javaMember(t *testing.T) {
	shareGroup(t, startDriver(t, driver.Java4), s.nameServers)
}

func (s stock) cli(t *testing.T) {
	keelmq := func(args ...string) ([]byte, error) {
		return exec.CommandContext(t.Context(), procstest.Binary(t), append(args, "-n", s.nameServers[0])...).CombinedOutput()
	}
	out, err := keelmq("status")
	require.NoError(t, err, "%s", out)
	assert.Contains(t, string(out), "not a keelmq node")
	for _, args := range [][]string{{"send", "--in-flight=8", "--warmup=0"}, {"read"}, {"e2e", "--in-flight=2", "--batch=3", "--warmup=0"}} {
		var result struct{ Messages, Errors int }
		// A starved broker may answer nothing in a short run.
		for _, duration := range []string{"1s", "4s", "16s"} {
			out, err = keelmq(append([]string{"bench", args[0], "--json", "--duration=" + duration}, args[1:]...)...)
			if !bytes.Contains(out, []byte("no message was measured")) {
				break
			}
		}
		require.NoError(t, err, "%s", out)
		require.NoError(t, json.Unmarshal(out, &result))
		assert.Positive(t, result.Messages, fmt.Sprint(args))
	}
}
