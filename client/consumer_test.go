package client_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/remoting"
)

func TestOffsetNeverPassesAnUnfinishedMessage(t *testing.T) {
	f := setUp(t, 1)
	f.send(numbers(0, 10)...)
	c := f.consumer()
	got := f.take(c, 10)
	for i, d := range slices.Backward(got) {
		if i != 3 && i != 7 {
			d.Ack()
			d.Nack() // too late to count
		}
	}
	require.NoError(t, c.Commit(f.ctx))
	assert.Equal(t, 3, f.committed())
	got[3].Ack()
	f.eventually(func() bool { return f.committed() == 7 }, "the periodic commit")
	require.NoError(t, c.Close())
	assert.Equal(t, numbers(7, 10), bodies(f.take(f.consumer(), 3)))
}

func TestCloseDrainsBoundedHandlers(t *testing.T) {
	f := setUp(t, 1)
	f.send(numbers(0, 20)...)
	c, release := f.consumer(client.WithConcurrency(3)), make(chan struct{})
	begun := f.run(c, func(ctx context.Context, _ *client.Delivery) error {
		<-release
		return ctx.Err()
	})
	f.await(begun, 3)
	closed := make(chan error)
	go func() { closed <- c.Close() }()
	f.eventually(func() bool { return len(c.Queues()) == 0 }, "Close to begin")
	close(release)
	require.NoError(t, <-closed)
	assert.Len(t, begun.all(), 3)
	assert.Equal(t, 3, f.committed())
}

func TestDrainTimeoutLeavesTheMessageUnfinished(t *testing.T) {
	f := setUp(t, 1)
	f.send("stuck")
	c := f.consumer(client.WithDrainTimeout(20 * time.Millisecond))
	f.await(f.run(c, func(ctx context.Context, _ *client.Delivery) error {
		<-ctx.Done()
		return nil
	}), 1)
	assert.ErrorIs(t, c.Close(), context.DeadlineExceeded)
	assert.Equal(t, []string{"stuck"}, bodies(f.take(f.consumer(), 1)))
}

func TestFailuresAreRetriedAndThenDead(t *testing.T) {
	f := setUp(t, 1)
	f.send("error", "panic", "rejected", "recovers")
	c := f.consumer(client.WithMaxRetries(1), client.WithRetryLevel(1))
	begun := f.run(c, func(_ context.Context, d *client.Delivery) error {
		assert.Equal(t, topic, d.Topic)
		switch body := string(d.Body); {
		case body == "panic":
			panic("boom")
		case body == "rejected":
			d.Reject()
			return nil
		case body == "recovers" && d.Retries == 1:
			return nil
		}
		return errFailed
	})
	f.await(begun, 7)
	require.NoError(t, c.Close())
	assert.ElementsMatch(t, []string{"error", "panic", "rejected", "recovers", "error", "panic", "recovers"}, bodies(begun.all()))
	assert.ElementsMatch(t, []string{"error", "panic", "rejected"}, bodies(f.read("%DLQ%"+group)))
	assert.Equal(t, 4, f.committed())
	require.Len(t, f.reports.all(), 2)
	report, ok := errors.AsType[*client.PanicError](f.reports.all()[0])
	require.True(t, ok)
	assert.Equal(t, "boom", report.Value)
}

func TestMessageStaysIfTheBrokerDoesNotTakeItBack(t *testing.T) {
	f := setUp(t, 1)
	f.send("x")
	f.tap.set(func(x *exchange) {
		if x.Code == remoting.SendMessageBack {
			x.refuse(remoting.NoPermission)
		} else {
			x.forward()
		}
	})
	c := f.consumer()
	first := f.take(c, 1)[0]
	first.Nack()
	again := f.take(c, 1)[0]
	first.Ack() // says nothing about the second try
	require.NoError(t, c.Commit(f.ctx))
	assert.Equal(t, []int{1, 0}, []int{again.Retries, f.committed()})
	again.Ack()
	require.NoError(t, c.Close())
	assert.Equal(t, 1, f.committed())
}

func TestOrderedConsumerRetriesInPlace(t *testing.T) {
	f := setUp(t, 1)
	f.send("a", "flaky", "poison", "b")
	begun := f.run(f.consumer(client.WithOrder(), client.WithMaxRetries(2)), func(_ context.Context, d *client.Delivery) error {
		if body := string(d.Body); body == "poison" || body == "flaky" && d.Retries == 0 {
			return errFailed
		}
		return nil
	})
	assert.Equal(t, []string{"a", "flaky", "flaky", "poison", "poison", "poison", "b"}, bodies(f.await(begun, 7)))
	assert.Equal(t, []string{"poison"}, bodies(f.read("%DLQ%"+group)))
}

func TestOrderSurvivesMembersComingAndGoing(t *testing.T) {
	const keys, perRound, rounds = 13, 400, 6
	f := setUp(t, 5)
	p := f.producer()
	var handled list[*client.Delivery]
	var members []*client.Consumer
	for round := range rounds {
		for i := range perRound {
			require.NoError(t, p.SendOneWay(f.ctx, keyed(round*perRound+i, keys)))
		}
		c := f.consumer(client.WithOrder())
		f.run(c, func(_ context.Context, d *client.Delivery) error {
			time.Sleep(time.Millisecond) // so that queues move with work in progress
			handled.add(d)
			return nil
		})
		if members = append(members, c); len(members) > 2 {
			require.NoError(t, members[0].Close())
			members = members[1:]
		}
		f.await(&handled, round*perRound+perRound/2)
	}
	requireKeyOrder(t, f.await(&handled, rounds*perRound), rounds*perRound)
	assert.Empty(t, f.reports.all())
}

func TestMembersDivideTheQueues(t *testing.T) {
	f := setUp(t, 5, client.WithRefreshInterval(time.Hour))
	a, b := f.consumer(), f.consumer()
	f.eventually(func() bool { return len(a.Queues())*len(b.Queues()) == 6 }, "shares of 2 and 3")
	gotA, gotB := f.run(a, nil), f.run(b, nil)
	f.send(numbers(0, 50)...)
	f.eventually(func() bool { return len(gotA.all())+len(gotB.all()) >= 50 }, "all messages")
	assert.ElementsMatch(t, numbers(0, 50), bodies(slices.Concat(gotA.all(), gotB.all())))
	for member, got := range map[*client.Consumer][]*client.Delivery{a: gotA.all(), b: gotB.all()} {
		for _, d := range got {
			assert.Contains(t, member.Queues(), d.Queue)
		}
	}
	require.NoError(t, a.Close())
	f.eventually(func() bool { return len(b.Queues()) == 5 }, "the other member to take over")
}

func TestBroadcast(t *testing.T) {
	f := setUp(t, 3)
	a, b := f.consumer(client.WithBroadcast()), f.consumer(client.WithBroadcast(), client.WithMaxRetries(1))
	f.send(numbers(0, 6)...)
	assert.ElementsMatch(t, numbers(0, 6), bodies(f.await(f.run(a, nil), 6)))
	failing := f.run(b, func(context.Context, *client.Delivery) error { return errFailed })
	f.eventually(func() bool { return len(f.reports.all()) == 6 }, "each message to be reported as dropped")
	assert.ElementsMatch(t, append(numbers(0, 6), numbers(0, 6)...), bodies(failing.all()))
}

func TestFilters(t *testing.T) {
	f := setUp(t, 1)
	p := f.producer()
	for i, tag := range []string{"a", "", "已付", "b", "c"} {
		m := text(strconv.Itoa(i))
		m.Tag, m.Properties = tag, map[string]string{"n": strconv.Itoa(i)}
		require.NoError(t, p.SendOneWay(f.ctx, m))
	}
	require.NoError(t, p.Flush(f.ctx))
	assert.Equal(t, []string{"0", "2"}, bodies(f.read(topic, client.WithTags(" a||已付 "))))
	assert.Empty(t, f.read(topic, client.WithTags("none")))
	assert.Equal(t, []string{"1", "3"}, bodies(f.read(topic, client.WithSQL("TAGS IS NULL OR n > 2 AND TAGS <> 'c'"))))

	c := f.consumer(client.WithTags("b"), client.WithStopAtEnd())
	require.NoError(t, c.Run(f.ctx, func(context.Context, *client.Delivery) error { return nil }))
	assert.Equal(t, 5, f.committed(), "skipped messages count as finished")

	_, err := f.NewConsumer(f.ctx, group, topic, client.WithSQL("n >"))
	assert.ErrorIs(t, err, client.ErrInvalid)
}

func TestSeveralTopics(t *testing.T) {
	f := setUp(t, 1)
	require.NoError(t, f.CreateTopic(f.ctx, "refunds", client.TopicSettings{}))
	_, err := f.producer().Send(f.ctx, client.Message{Topic: "refunds", Body: []byte("refund")})
	require.NoError(t, err)
	f.send("order")
	c := f.consumer(client.WithSubscription(client.Subscription{Topic: "refunds"}))
	assert.ElementsMatch(t, []string{"order", "refund"}, bodies(f.take(c, 2)))
}

func TestStartPositions(t *testing.T) {
	f := setUp(t, 1)
	f.send("0", "1")
	between := f.read(topic)[1].StoredAt.Add(time.Millisecond)
	f.eventually(func() bool { return time.Now().After(between) }, "the clock")
	f.send("2")
	assert.Equal(t, []string{"2"}, bodies(f.read(topic, client.WithStart(client.AtTime(between)))))
	assert.Empty(t, f.read(topic, client.WithStart(client.AtTime(between.Add(time.Hour)))))
	assert.Equal(t, []string{"1", "2"}, bodies(f.read(topic, client.WithStart(client.AtOffset(1)))))
	assert.Empty(t, f.read(topic, client.WithStart(client.AtOffset(99))))

	// "Latest" is fixed by the group's first member, not by each.
	require.NoError(t, f.consumer(client.WithStart(client.Latest())).Close())
	f.send("3")
	assert.Equal(t, []string{"3"}, bodies(f.take(f.consumer(client.WithStart(client.Latest())), 1)))
}

func TestNewQueuesAreReadFromTheirBeginning(t *testing.T) {
	f := setUp(t, 1, client.WithRefreshInterval(500*time.Millisecond))
	c := f.consumer(client.WithStart(client.Latest()))
	require.NoError(t, f.UpdateTopic(f.ctx, topic, client.TopicSettings{Queues: 3}))
	f.send(numbers(0, 6)...)
	assert.ElementsMatch(t, numbers(0, 6), bodies(f.take(c, 6)))
}

func TestQueuesAddedWhileTheGroupWasAwayAreReadFromTheirBeginning(t *testing.T) {
	f := setUp(t, 1)
	require.NoError(t, f.consumer(client.WithStart(client.Latest())).Close())
	require.NoError(t, f.UpdateTopic(f.ctx, topic, client.TopicSettings{Queues: 3}))
	f.send(numbers(0, 6)...)
	assert.ElementsMatch(t, numbers(0, 6), bodies(f.take(f.consumer(client.WithStart(client.Latest())), 6)))
}

func TestSeek(t *testing.T) {
	f := setUp(t, 1)
	f.send(numbers(0, 5)...)
	c := f.consumer()
	before := f.take(c, 5)
	require.NoError(t, c.Seek(f.ctx, client.AtOffset(2)))
	for _, d := range before {
		d.Ack()
	}
	require.NoError(t, c.Commit(f.ctx))
	assert.Equal(t, 2, f.committed(), "messages from before a seek do not move the offset")
	assert.Equal(t, numbers(2, 5), bodies(f.take(c, 3)))
	require.NoError(t, c.Seek(f.ctx, client.Latest()))
	assert.Equal(t, 5, f.committed())
	assert.ErrorIs(t, c.Seek(f.ctx, client.Earliest(), client.Queue{Topic: topic, BrokerName: "broker-a", QueueID: 9}), client.ErrInvalid)
}

func TestBrokerCanResetOffsets(t *testing.T) {
	f := setUp(t, 1)
	f.send(numbers(0, 3)...)
	var pull atomic.Pointer[exchange]
	f.tap.set(func(x *exchange) {
		if x.Code == remoting.PullMessage && x.Fields.Get("queueOffset") == "3" {
			pull.Store(x)
		} else {
			x.forward()
		}
	})
	nextPull := func() (x *exchange) {
		f.eventually(func() bool { x = pull.Swap(nil); return x != nil }, "a pull at the end")
		return x
	}
	c := f.consumer()
	queue := f.take(c, 3)[0].Queue

	nextPull().reply(remoting.NewCommand(remoting.PullOffsetMoved, remoting.PullReplyHeader{Next: 1, Max: 1}.Fields()...))
	assert.Equal(t, numbers(1, 3), bodies(f.take(c, 2)))

	reset := remoting.NewCommand(220).WithBody(remoting.MarshalOffsetTable(remoting.QueueTable[int64]{queue: 2}))
	require.NoError(t, nextPull().client.Notify(reset))
	assert.Equal(t, numbers(2, 3), bodies(f.take(c, 1)))
}

func TestPauseAndResume(t *testing.T) {
	f := setUp(t, 1)
	f.send("x")
	c := f.consumer()
	c.Pause()
	brief, cancel := context.WithTimeout(f.ctx, 200*time.Millisecond)
	defer cancel()
	var errs []error
	for _, err := range c.Messages(brief) {
		errs = append(errs, err)
	}
	assert.Equal(t, []error{context.DeadlineExceeded}, errs)
	begun := f.run(c, nil)
	c.Resume()
	f.await(begun, 1)
}

func TestPrefetchIsBounded(t *testing.T) {
	f := setUp(t, 1)
	f.send(slices.Repeat([]string{strings.Repeat("x", 100<<10)}, 50)...)
	var pulls atomic.Int32
	f.tap.set(func(x *exchange) {
		if x.Code == remoting.PullMessage && x.Fields.Get("topic") == topic {
			pulls.Add(1)
		}
		x.forward()
	})
	c := f.consumer(client.WithPrefetch(1))
	first := f.take(c, 1)[0]
	require.Never(t, func() bool { return pulls.Load() > 1 }, 200*time.Millisecond, tick)
	first.Ack()
	f.await(f.run(c, nil), 49)
}

func TestPrefetchDoesNotGrowWithTheQueues(t *testing.T) {
	const queues, prefetch = 32, 1 << 20
	f := setUp(t, queues)
	f.send(slices.Repeat([]string{strings.Repeat("x", 2<<10)}, 8*prefetch/(2<<10))...)
	var fetched atomic.Int64
	f.tap.set(func(x *exchange) {
		x.forwardThen(func(reply *remoting.Command) {
			if x.Code == remoting.PullMessage {
				fetched.Add(int64(len(reply.Body)))
			}
			x.reply(reply)
		})
	})
	f.consumer(client.WithPrefetch(prefetch))
	f.eventually(func() bool { return fetched.Load() > prefetch/2 }, "the consumer fetches ahead")
	require.Never(t, func() bool { return fetched.Load() > 2*prefetch }, 200*time.Millisecond, tick)
}

func TestRefusedPullIsReportedAndRetried(t *testing.T) {
	f := setUp(t, 1)
	f.send("x")
	f.tap.set(func(x *exchange) {
		if x.Code == remoting.PullMessage {
			x.refuse(remoting.NoPermission)
		} else {
			x.forward()
		}
	})
	c := f.consumer()
	f.eventually(func() bool { return len(f.reports.all()) > 0 }, "a report")
	assert.ErrorIs(t, f.reports.all()[0], client.ErrPermission)
	f.tap.set(nil)
	f.take(c, 1)
}
