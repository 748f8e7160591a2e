package sdk

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	official "github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
	"github.com/apache/rocketmq-client-go/v2/rlog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/internal/procs/procstest"
)

// An operation is one message. Each case has a new three-node cluster and a topic of 8 queues.

var bodySizes = []int{128, 1024}

type rig struct {
	*client.Client
	group *procs.Group
	topic string
	body  []byte
}

func newRig(b *testing.B, size int) rig {
	rlog.SetLogLevel("fatal")
	r := rig{group: procstest.Start(b, procs.Options{}), body: make([]byte, size)}
	rand.Read(r.body)
	r.Client = connect(b, r.group.NameServers())
	r.topic = newTopic(b, r.Client, 8)
	return r
}

// timed measures run, which must handle b.N messages.
func timed(b *testing.B, run func()) {
	b.ReportAllocs()
	b.ResetTimer()
	run()
	b.StopTimer()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "msg/s")
}

// share calls send from several goroutines with counts of at most step that add up to total.
func share(b *testing.B, goroutines, step, total int, send func(count int) error) {
	var next atomic.Int64
	var all sync.WaitGroup
	for range goroutines {
		all.Go(func() {
			for {
				left := total - int(next.Add(int64(step))) + step
				if left <= 0 {
					return
				}
				if err := send(min(step, left)); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	all.Wait()
}

func (r rig) requireStored(b *testing.B, count int) {
	queues, err := r.TopicQueues(b.Context(), r.topic)
	require.NoError(b, err)
	var total int64
	for _, q := range queues {
		total += q.MaxOffset
	}
	require.EqualValues(b, count, total)
}

func (r rig) sendAsync(b *testing.B, p *client.Producer) {
	ctx, done := b.Context(), func(_ client.Receipt, err error) {
		if err != nil {
			b.Error(err)
		}
	}
	share(b, 1, 1, b.N, func(int) error { return p.SendAsync(ctx, client.Message{Topic: r.topic, Body: r.body}, done) })
	require.NoError(b, p.Flush(ctx))
}

func (r rig) officialProducer(b *testing.B) official.Producer {
	p, err := official.NewProducer(producer.WithNameServer(r.group.NameServers()), producer.WithInstanceName(rand.Text()))
	require.NoError(b, err)
	require.NoError(b, p.Start())
	b.Cleanup(func() { require.NoError(b, p.Shutdown()) })
	return p
}

func BenchmarkSend(b *testing.B) {
	const inFlight = 256
	officialSync := func(goroutines, batch int) func(*testing.B, rig) {
		return func(b *testing.B, r rig) {
			p, ctx := r.officialProducer(b), b.Context()
			send := func(count int) error {
				messages := make([]*primitive.Message, count)
				for i := range messages {
					messages[i] = primitive.NewMessage(r.topic, r.body)
				}
				_, err := p.SendSync(ctx, messages...)
				return err
			}
			require.NoError(b, send(1)) // alone: concurrent first sends race for the route, and can fail
			timed(b, func() { share(b, goroutines, batch, b.N-1, send) })
		}
	}
	cases := []struct {
		name string
		run  func(*testing.B, rig)
	}{
		{"sdk-async", func(b *testing.B, r rig) {
			p := newProducer(b, r.Client)
			timed(b, func() { r.sendAsync(b, p) })
		}},
		{"sdk-sync", func(b *testing.B, r rig) {
			p, ctx := newProducer(b, r.Client), b.Context()
			timed(b, func() {
				share(b, inFlight, 1, b.N, func(int) error {
					_, err := p.Send(ctx, client.Message{Topic: r.topic, Body: r.body})
					return err
				})
			})
		}},
		{"official-async", func(b *testing.B, r rig) {
			p, ctx, slots := r.officialProducer(b), b.Context(), make(chan struct{}, inFlight)
			done := func(_ context.Context, _ *primitive.SendResult, err error) {
				assert.NoError(b, err)
				<-slots
			}
			timed(b, func() {
				share(b, 1, 1, b.N, func(int) error {
					slots <- struct{}{}
					return p.SendAsync(ctx, done, primitive.NewMessage(r.topic, r.body))
				})
				for i := 0; i < inFlight && !b.Failed(); i++ {
					slots <- struct{}{}
				}
			})
		}},
		{"official-sync", officialSync(inFlight, 1)},
		// Here the application does the batching.
		{"official-batch128", officialSync(16, 128)},
	}
	for _, size := range bodySizes {
		for _, c := range cases {
			b.Run(fmt.Sprintf("%dB/%s", size, c.name), func(b *testing.B) {
				r := newRig(b, size)
				c.run(b, r)
				r.requireStored(b, b.N)
			})
		}
	}
}

// BenchmarkConsume times a new group from its start to the last message of a backlog.
func BenchmarkConsume(b *testing.B) {
	officialPush := func(options ...consumer.Option) func(*testing.B, rig, func(int)) {
		return func(b *testing.B, r rig, count func(int)) {
			c, err := official.NewPushConsumer(append(options, consumer.WithNameServer(r.group.NameServers()), consumer.WithInstance(rand.Text()),
				consumer.WithGroupName(rand.Text()), consumer.WithConsumeFromWhere(consumer.ConsumeFromFirstOffset))...)
			require.NoError(b, err)
			require.NoError(b, c.Subscribe(r.topic, consumer.MessageSelector{},
				func(_ context.Context, messages ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
					count(len(messages))
					return consumer.ConsumeSuccess, nil
				}))
			require.NoError(b, c.Start())
			b.Cleanup(func() { require.NoError(b, c.Shutdown()) })
		}
	}
	cases := []struct {
		name  string
		start func(b *testing.B, r rig, count func(int))
	}{
		{"sdk", func(b *testing.B, r rig, count func(int)) {
			c, err := r.NewConsumer(b.Context(), "bench", r.topic)
			require.NoError(b, err)
			done := make(chan error)
			go func() {
				done <- c.Run(b.Context(), func(context.Context, *client.Delivery) error {
					count(1)
					return nil
				})
			}()
			b.Cleanup(func() { require.NoError(b, <-done) })
		}},
		{"official-default", officialPush()},
		{"official-tuned", officialPush(consumer.WithPullBatchSize(1024), consumer.WithConsumeMessageBatchMaxSize(1024),
			consumer.WithPullThresholdForQueue(65535), consumer.WithConsumeConcurrentlyMaxSpan(65535))},
	}
	for _, size := range bodySizes {
		for _, c := range cases {
			b.Run(fmt.Sprintf("%dB/%s", size, c.name), func(b *testing.B) {
				r := newRig(b, size)
				r.sendAsync(b, newProducer(b, r.Client))
				var seen atomic.Int64
				last := make(chan struct{})
				finish := sync.OnceFunc(func() { close(last) })
				timed(b, func() {
					c.start(b, r, func(n int) {
						if seen.Add(int64(n)) >= int64(b.N) {
							finish()
						}
					})
					select {
					case <-last:
					case <-testContext(b).Done():
						b.Fatalf("only %d of %d messages arrived", seen.Load(), b.N)
					}
				})
			})
		}
	}
}

// BenchmarkFailover measures the longest Send, of a producer that sends one
// message after another, while the leader fails. An operation is one failure.
func BenchmarkFailover(b *testing.B) {
	for _, fault := range []string{"kill", "freeze"} {
		b.Run(fault, func(b *testing.B) {
			r := newRig(b, 1024)
			p, sent := newProducer(b, r.Client), 0
			send := func() time.Duration {
				began := time.Now()
				_, err := p.Send(b.Context(), client.Message{Topic: r.topic, Body: r.body})
				require.NoError(b, err)
				sent++
				return time.Since(began)
			}
			var pauses []time.Duration
			for b.Loop() {
				leader := procstest.Leader(b, r.group)
				for range 500 {
					send()
				}
				failed := make(chan struct{})
				go func() {
					defer close(failed)
					if fault == "kill" {
						leader.Kill()
					} else {
						assert.NoError(b, leader.Freeze())
					}
				}()
				var longest time.Duration
				for after := 0; after < 500; {
					longest = max(longest, send())
					select {
					case <-failed:
						after++
					default:
					}
				}
				pauses = append(pauses, longest)
				leader.Kill()
				procstest.Up(b, r.group)
			}
			r.requireStored(b, sent)
			slices.Sort(pauses)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(pauses[len(pauses)/2].Seconds()*1000, "median-ms")
			b.ReportMetric(pauses[len(pauses)-1].Seconds()*1000, "max-ms")
		})
	}
}
