package client_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/keelmqtest"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/node"
	"github.com/keelmq/keelmq/remoting"
)

func TestMessageArrivesWhole(t *testing.T) {
	f := setUp(t, 4)
	m := client.Message{
		Topic: topic, Body: []byte("\x00\xff binary"), Tag: "已付", Keys: []string{"k1", "ключ"}, OrderKey: "customer 7",
		Properties: map[string]string{"quote": "\"\\\n<>"},
	}
	r, err := f.producer().Send(f.ctx, m)
	require.NoError(t, err)
	all := f.read(topic)
	require.Len(t, all, 1)
	d := all[0]
	assert.Equal(t, m, client.Message{
		Topic: d.Topic, Body: d.Body, Tag: d.Tag, Keys: d.Keys(), OrderKey: d.OrderKey,
		Properties: map[string]string{"quote": d.Property("quote")},
	})
	assert.Equal(t, r, client.Receipt{ID: d.ID, Queue: d.Queue, Offset: d.Offset, OffsetID: d.OffsetID()})
	assert.WithinDuration(t, time.Now(), d.StoredAt, 2*patience)
}

func TestSendCreatesTopic(t *testing.T) {
	f := setUp(t, 1)
	p := f.producer()
	for _, body := range numbers(0, 8) {
		_, err := p.Send(f.ctx, client.Message{Topic: "fresh", Body: []byte(body)})
		require.NoError(t, err)
	}
	queues, err := f.TopicQueues(f.ctx, "fresh")
	require.NoError(t, err)
	require.Len(t, queues, 4)
	for _, q := range queues {
		assert.EqualValues(t, 2, q.MaxOffset)
	}
}

func TestBadMessagesAreRefused(t *testing.T) {
	f := setUp(t, 1)
	p := f.producer()
	for want, spoil := range map[string]func(*client.Message){
		"topic name":         func(m *client.Message) { m.Topic = "a b" },
		"has 0 bytes":        func(m *client.Message) { m.Body = nil },
		"has 16711681 bytes": func(m *client.Message) { m.Body = make([]byte, client.LargestBodySize+1) },
		"the tag or":         func(m *client.Message) { m.Tag = "a\x02DELAY\x013" },
		"the order key":      func(m *client.Message) { m.OrderKey = "\xff" },
		"no filter":          func(m *client.Message) { m.Tag = "a || b" },
		"holds a space":      func(m *client.Message) { m.Keys = []string{"two words"} },
		`property "a"`:       func(m *client.Message) { m.Properties = map[string]string{"a": "\x01"} },
		"reserved":           func(m *client.Message) { m.Properties = map[string]string{"TRAN_MSG": "true"} },
		"may have":           func(m *client.Message) { m.Properties = map[string]string{"a": strings.Repeat("x", 1<<15)} },
		"only one":           func(m *client.Message) { m.Delay, m.DelayLevel = time.Second, 1 },
		"negative":           func(m *client.Message) { m.Delay = -1 },
	} {
		m := text("x")
		spoil(&m)
		_, err := p.Send(f.ctx, m)
		assert.ErrorIs(t, err, client.ErrInvalid)
		assert.ErrorContains(t, err, want)
	}
	assert.Empty(t, f.read(topic))
}

func TestLargestMessage(t *testing.T) {
	f := setUp(t, 1)
	m := client.Message{Topic: topic, Body: make([]byte, client.MaxBodySize), Properties: map[string]string{"a": strings.Repeat("\n", 31000)}}
	rand.Read(m.Body)
	_, err := f.producer(client.WithBufferSize(1000)).Send(f.ctx, m)
	require.NoError(t, err)
	assert.True(t, bytes.Equal(m.Body, f.read(topic)[0].Body))
}

func TestWaitingMessagesShareARequest(t *testing.T) {
	f := setUp(t, 1)
	var requests atomic.Int32
	held, release := f.tap.holdFirstSend(func(x *exchange) {
		requests.Add(1)
		x.forward()
	})
	p := f.producer()
	var receipts list[client.Receipt]
	for i, body := range numbers(0, 1501) {
		require.NoError(t, p.SendAsync(f.ctx, text(body), func(r client.Receipt, err error) {
			assert.NoError(t, err)
			receipts.add(r)
		}))
		if i == 0 {
			<-held
		}
	}
	release()
	require.NoError(t, p.Flush(f.ctx))
	assert.EqualValues(t, 2, requests.Load())
	stored := f.read(topic)
	require.Equal(t, numbers(0, 1501), bodies(stored))
	for i, d := range stored {
		require.Equal(t, client.Receipt{ID: d.ID, Queue: d.Queue, Offset: d.Offset, OffsetID: d.OffsetID()}, receipts.all()[i])
	}
}

func TestRetriesNeitherRepeatNorReorder(t *testing.T) {
	const count, keys = 3000, 11
	f := setUp(t, 4)
	f.tap.onSends(func(n int, x *exchange) {
		switch n % 7 {
		case 1:
			x.forwardThen(func(*remoting.Command) { x.refuse(remoting.SystemError) })
		case 2:
			x.refuse(remoting.ServiceNotAvailable)
		case 3:
			if n < 20 {
				x.forwardThen(func(*remoting.Command) { x.client.Close() })
				return
			}
			fallthrough
		default:
			x.forward()
		}
	})
	p := f.producer(client.WithBatchSize(2000))
	var receipts list[client.Receipt]
	for i := range count {
		require.NoError(t, p.SendAsync(f.ctx, keyed(i, keys), func(r client.Receipt, err error) {
			assert.NoError(t, err)
			receipts.add(r)
		}))
	}
	require.NoError(t, p.Close())
	stored := f.read(topic)
	requireKeyOrder(t, stored, count)
	byID := map[string]client.Receipt{}
	for _, r := range receipts.all() {
		byID[r.ID] = r
	}
	for _, d := range stored {
		require.Equal(t, client.Receipt{ID: d.ID, Queue: d.Queue, Offset: d.Offset, OffsetID: d.OffsetID()}, byID[d.ID])
	}
}

func TestFailureSaysWhetherTheMessageMayBeStored(t *testing.T) {
	for name, c := range map[string]struct {
		first, later remoting.Code
		is           error
		unknown      bool
	}{
		"refused":               {remoting.NoPermission, 0, client.ErrPermission, false},
		"never taken":           {remoting.ServiceNotAvailable, remoting.SystemBusy, client.ErrUnavailable, false},
		"unknown, then not":     {remoting.SystemError, remoting.ServiceNotAvailable, client.ErrUnavailable, true},
		"unknown, then refused": {remoting.SystemError, remoting.NoPermission, client.ErrPermission, true},
		"stored unsafely":       {11, 0, client.ErrOutcomeUnknown, true},
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, 1)
			p := f.producer(client.WithSendTimeout(2 * time.Second))
			_, err := p.Send(f.ctx, text("connects"))
			require.NoError(t, err)
			f.tap.onSends(func(n int, x *exchange) {
				if n == 1 {
					x.refuse(c.first)
				} else {
					x.refuse(c.later)
				}
			})
			_, err = p.Send(f.ctx, text("x"))
			require.ErrorIs(t, err, c.is)
			require.ErrorContains(t, err, "the tap says no")
			if c.unknown {
				assert.ErrorIs(t, err, client.ErrOutcomeUnknown)
			} else {
				assert.NotErrorIs(t, err, client.ErrOutcomeUnknown)
			}
		})
	}
}

func TestOneBadMessageDoesNotFailItsBatch(t *testing.T) {
	f := setUp(t, 1)
	held, release := f.tap.holdFirstSend(func(x *exchange) {
		if bytes.Contains(x.Body, []byte("spoilt")) {
			x.refuse(remoting.MessageIllegal)
		} else {
			x.forward()
		}
	})
	p := f.producer()
	for _, body := range []string{"a", "b", "spoilt", "c"} {
		require.NoError(t, p.SendOneWay(f.ctx, text(body)))
		<-held
	}
	release()
	err := p.Flush(f.ctx)
	assert.ErrorIs(t, err, client.ErrInvalid)
	assert.ErrorContains(t, err, "1 one-way")
	assert.NoError(t, p.Flush(f.ctx), "a failure is reported once")
	assert.Equal(t, []string{"a", "b", "c"}, bodies(f.read(topic)))
}

func TestFullBufferBlocks(t *testing.T) {
	f := setUp(t, 1)
	_, release := f.tap.holdFirstSend((*exchange).forward)
	p, m := f.producer(client.WithBufferSize(2500)), text(strings.Repeat("x", 1000))
	require.NoError(t, p.SendOneWay(f.ctx, m))
	require.NoError(t, p.SendOneWay(f.ctx, m))
	brief, cancel := context.WithTimeout(f.ctx, 50*time.Millisecond)
	defer cancel()
	require.ErrorIs(t, p.SendOneWay(brief, m), context.DeadlineExceeded)
	require.ErrorIs(t, p.Flush(brief), context.DeadlineExceeded)
	release()
	require.NoError(t, p.SendOneWay(f.ctx, m))
	require.NoError(t, p.Close())
	assert.Len(t, f.read(topic), 3)
}

func TestAbandonedSendIsNotRetried(t *testing.T) {
	f := setUp(t, 1)
	ctx, cancel := context.WithCancel(f.ctx)
	returned := make(chan struct{})
	f.tap.onSends(func(n int, x *exchange) {
		if n > 1 {
			x.forward()
			return
		}
		cancel()
		<-returned
		x.refuse(remoting.ServiceNotAvailable)
	})
	p := f.producer()
	_, err := p.Send(ctx, text("abandoned"))
	close(returned)
	assert.ErrorIs(t, err, context.Canceled)
	assert.ErrorIs(t, err, client.ErrOutcomeUnknown)
	require.NoError(t, p.Close())
	assert.Empty(t, f.read(topic))
}

func TestCloseLosesNothingThatWasAccepted(t *testing.T) {
	f := setUp(t, 4)
	p := f.producer()
	var accepted atomic.Int32
	var senders sync.WaitGroup
	for range 4 {
		senders.Go(func() {
			var err error
			for err = p.SendOneWay(f.ctx, text("x")); err == nil; err = p.SendOneWay(f.ctx, text("x")) {
				if accepted.Add(1) == 2000 {
					assert.NoError(t, p.Close())
				}
			}
			assert.ErrorIs(t, err, client.ErrClosed)
		})
	}
	senders.Wait()
	assert.Len(t, f.read(topic), int(accepted.Load()))
}

func TestCompression(t *testing.T) {
	f := setUp(t, 1)
	noise := make([]byte, 5000)
	rand.Read(noise)
	plain := strings.Repeat("keel ", 20000)
	var want []string
	for _, codec := range []client.Compression{client.Zlib, client.LZ4, client.Zstd} {
		var wire atomic.Int64
		f.tap.onSends(func(_ int, x *exchange) {
			wire.Add(int64(len(x.Body)))
			x.forward()
		})
		p := f.producer(client.WithCompression(codec, 100))
		for _, body := range []string{plain, plain, plain, "short", string(noise), plain} {
			require.NoError(t, p.SendOneWay(f.ctx, text(body)))
			want = append(want, body)
		}
		require.NoError(t, p.Close())
		assert.Less(t, int(wire.Load()), len(plain)/4)
	}
	assert.True(t, assert.ObjectsAreEqual(want, bodies(f.read(topic))))
}

func TestUnreadableBodyIsMarked(t *testing.T) {
	f := setUp(t, 1)
	f.tap.set(func(x *exchange) { // keelmq would not store such a body, but RocketMQ does
		x.forwardThen(func(reply *remoting.Command) {
			var record message.Record
			if _, err := record.Decode(reply.Body); err == nil && x.Code == remoting.PullMessage {
				record.Body = record.Body[:len(record.Body)/2]
				reply.Body = record.Append(nil)
			}
			x.reply(reply)
		})
	})
	_, err := f.producer(client.WithCompression(client.Zlib, 0)).Send(f.ctx, text(strings.Repeat("x", 5000)))
	require.NoError(t, err)
	assert.ErrorContains(t, f.read(topic)[0].BodyErr, "cannot be read")
}

func TestDelays(t *testing.T) {
	f := setUp(t, 1)
	p, began := f.producer(), time.Now()
	for _, m := range []client.Message{{Delay: time.Second}, {DeliverAt: began.Add(time.Second)}, {DelayLevel: 1}} {
		m.Topic, m.Body = topic, []byte("due")
		require.NoError(t, p.SendOneWay(f.ctx, m))
	}
	for _, d := range f.take(f.consumer(), 3) {
		assert.GreaterOrEqual(t, d.StoredAt.Sub(began), 990*time.Millisecond)
	}
}

func TestRecall(t *testing.T) {
	t.Parallel()
	var ahead atomic.Int64
	f := attach(t, keelmqtest.Start(t, func(o *node.Options) {
		o.Clock = func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }
	}), 1)
	p := f.producer()
	recalled, err := p.Send(f.ctx, client.Message{Topic: topic, Body: []byte("recalled"), Delay: time.Minute})
	require.NoError(t, err)
	require.NoError(t, p.Recall(f.ctx, recalled))
	ahead.Store(int64(time.Minute))
	_, err = p.Send(f.ctx, client.Message{Topic: topic, Body: []byte("kept"), Delay: 100 * time.Millisecond})
	require.NoError(t, err)
	assert.Equal(t, []string{"kept"}, bodies(f.take(f.consumer(), 1)))
	assert.ErrorIs(t, p.Recall(f.ctx, client.Receipt{}), client.ErrInvalid)
}

func TestProducerFollowsNewQueues(t *testing.T) {
	f := setUp(t, 1, client.WithRefreshInterval(20*time.Millisecond))
	p := f.producer()
	lastQueue := func() bool {
		r, err := p.Send(f.ctx, text("x"))
		return assert.NoError(t, err) && r.Queue.QueueID == 2
	}
	require.False(t, lastQueue())
	require.NoError(t, f.UpdateTopic(f.ctx, topic, client.TopicSettings{Queues: 3}))
	f.eventually(lastQueue, "a send to the new queue")
}
