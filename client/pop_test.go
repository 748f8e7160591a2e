package client_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// popper hides its messages for longer than any test waits, unless an option says otherwise.
func (f *fixture) popper(options ...client.ConsumerOption) *client.Consumer {
	f.Helper()
	return f.consumer(append([]client.ConsumerOption{client.WithPop(), client.WithInvisibleTime(time.Hour)}, options...)...)
}

func (f *fixture) setRetries(times int32, delay time.Duration) {
	f.Helper()
	config := remoting.DefaultGroupConfig(group)
	config.RetryMaxTimes, config.RetryPolicy = times, &message.RetryPolicy{List: &message.RetryList{Next: []int64{delay.Milliseconds()}}}
	socket, err := f.tap.dial(f.ctx, "tcp", f.leaderAddr())
	require.NoError(f, err)
	conn := remoting.NewConn(socket)
	defer conn.Close()
	go func() { _ = conn.Serve(func(*remoting.Command) {}) }() // the call reports a failure
	reply, err := conn.Call(f.ctx, remoting.NewCommand(remoting.UpdateGroup).WithBody(remoting.Marshal(config)))
	require.NoError(f, err)
	require.Equal(f, remoting.Success, reply.Code, reply.Remark)
}

func (f *fixture) awaitBacklog(lag, inFlight int64) {
	f.Helper()
	f.eventually(func() bool {
		parts, err := f.Group(f.ctx, group)
		return err == nil && parts[0].Lag == lag && parts[0].InFlight == inFlight
	}, "waiting for the group's lag and messages in flight")
}

func (f *fixture) deadLetters(count int) (dead []*client.Delivery) {
	f.Helper()
	f.eventually(func() bool {
		dead, _ = f.DeadLetters(f.ctx, group, count+1) // it is asked again
		return len(dead) >= count
	}, "waiting for dead letters")
	return dead
}

// gate holds up handlers until it is opened, which the test must do before it ends.
func gate() (wait client.Handler, open func()) {
	opened := make(chan struct{})
	return func(context.Context, *client.Delivery) error {
		<-opened
		return nil
	}, sync.OnceFunc(func() { close(opened) })
}

func TestPopGivesWorkToMoreConsumersThanQueuesAndPassesStuckOnes(t *testing.T) {
	f := setUp(t, 1)
	stuck, open := gate()
	defer open()
	f.send(numbers(0, 50)...)
	first := f.run(f.popper(client.WithConcurrency(1)), stuck)
	f.await(first, 1)
	// This one receives several, and begins only one.
	second := f.popper()
	held := f.take(second, 1)
	rest := f.await(f.run(f.popper(), nil), 48)
	f.awaitBacklog(2, 2)
	for _, d := range rest {
		assert.Zero(t, d.Retries)
	}
	assert.ElementsMatch(t, numbers(0, 50), bodies(append(append(held, first.all()...), rest...)))

	for d, state := range map[*client.Delivery]string{held[0]: client.InFlight, rest[47]: client.Passed} {
		fates, err := f.Fates(f.ctx, d)
		require.NoError(t, err)
		assert.Equal(t, []client.Fate{{Group: group, State: state}}, fates)
	}
	open()
	held[0].Ack()
	f.awaitBacklog(0, 0)
	assert.Empty(t, f.reports.all())
}

func TestPopRenewsWhileAHandlerRunsAndTellsItWhenThatFails(t *testing.T) {
	f := setUp(t, 1)
	var renewals atomic.Int32
	f.tap.set(func(x *exchange) {
		if x.Code == remoting.ChangeInvisibleTime {
			renewals.Add(1)
		}
		x.forward()
	})
	f.send("slow")
	handled := f.run(f.popper(client.WithInvisibleTime(6*time.Second)), func(ctx context.Context, d *client.Delivery) error {
		if d.Retries == 0 {
			<-ctx.Done()
		}
		return ctx.Err()
	})
	f.eventually(func() bool { return renewals.Load() >= 4 }, "waiting for more than the invisible time")
	require.Len(t, handled.all(), 1)
	f.tap.set(func(x *exchange) {
		if x.Code == remoting.ChangeInvisibleTime {
			x.refuse(remoting.NoMessage)
		} else {
			x.forward()
		}
	})
	assert.Equal(t, 1, f.await(handled, 2)[1].Retries)
	f.awaitBacklog(0, 0)
	assert.ErrorContains(t, f.reports.all()[0], "hidden")
}

func TestPopRetriesInPlaceAndThenMakesADeadLetter(t *testing.T) {
	for name, c := range map[string]struct {
		options []client.ConsumerOption
		reject  bool
		retries []int
	}{
		"the group's limit":    {retries: []int{0, 1, 2}},
		"the consumer's limit": {options: []client.ConsumerOption{client.WithMaxRetries(1)}, retries: []int{0, 1}},
		"rejected":             {reject: true, retries: []int{0}},
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, 1, client.WithRefreshInterval(200*time.Millisecond))
			f.setRetries(2, 20*time.Millisecond)
			var waits list[time.Duration]
			f.tap.set(func(x *exchange) {
				if h, err := remoting.DecodeAck(x.Command); x.Code == remoting.ChangeInvisibleTime && err == nil && h.Invisible > 0 {
					waits.add(h.Invisible)
				}
				x.forward()
			})
			f.send("bad")
			handled := f.run(f.popper(c.options...), func(_ context.Context, d *client.Delivery) error {
				if d.Queue.Topic != topic { // redriven
					return nil
				}
				if c.reject {
					d.Reject()
				}
				return errFailed
			})
			assert.Equal(t, []string{"bad"}, bodies(f.deadLetters(1)))
			f.awaitBacklog(0, 0)
			var retries []int
			for _, d := range handled.all() {
				retries = append(retries, d.Retries)
			}
			require.Equal(t, c.retries, retries)
			require.Len(t, waits.all(), len(retries)-1)
			for _, wait := range waits.all() {
				assert.Equal(t, 20*time.Millisecond, wait)
			}

			_, err := f.Redrive(f.ctx, group, 1)
			require.NoError(t, err)
			assert.Equal(t, topic, f.await(handled, len(retries)+1)[len(retries)].Topic)
			f.awaitBacklog(0, 0)
			assert.Empty(t, f.reports.all())
		})
	}
}

func TestPopKeepsTheOrderOfEachKeyAndPassesAStuckOne(t *testing.T) {
	const keys, count = 4, 80
	f := setUp(t, 1)
	f.setRetries(16, time.Millisecond)
	p := f.producer()
	for i := range count {
		require.NoError(t, p.SendOneWay(f.ctx, keyed(i, keys)))
	}
	require.NoError(t, p.Close())
	stuck, open := gate()
	defer open()
	var done list[*client.Delivery]
	var failed atomic.Bool
	for range 2 {
		f.run(f.popper(client.WithOrder()), func(ctx context.Context, d *client.Delivery) error {
			switch {
			case d.OrderKey == "0":
				_ = stuck(ctx, d) // it never fails
			case d.OrderKey == "1" && string(d.Body) == "2" && !failed.Swap(true):
				return errFailed
			}
			done.add(d)
			return nil
		})
	}
	f.await(&done, count-count/keys)
	open()
	f.awaitBacklog(0, 0)
	requireKeyOrder(t, done.all(), count)
	assert.Empty(t, f.reports.all())
}

func TestPopBatchesAcknowledgementsAndCloseReleasesTheRest(t *testing.T) {
	f := setUp(t, 2)
	f.send(numbers(0, 40)...)
	c := f.popper()
	taken := f.take(c, 30)
	var requests atomic.Int32
	allAcked := make(chan struct{})
	f.tap.set(func(x *exchange) {
		if x.Code == remoting.BatchAckMessage {
			requests.Add(1)
			<-allAcked
		}
		x.forward()
	})
	for _, d := range taken[:20] {
		d.Ack()
	}
	close(allAcked)
	require.NoError(t, c.Commit(f.ctx))
	assert.Contains(t, []int32{1, 2}, requests.Load())
	require.NoError(t, c.Close())

	rest := f.take(f.popper(), 20)
	assert.ElementsMatch(t, numbers(0, 40), append(bodies(rest), bodies(taken[:20])...))
	for _, d := range rest {
		assert.Zero(t, d.Retries)
	}
}

func TestPopStartsWhereItIsToldAndFilters(t *testing.T) {
	f := setUp(t, 1)
	p := f.producer()
	send := func(body, tag string) {
		_, err := p.Send(f.ctx, client.Message{Topic: topic, Tag: tag, Body: []byte(body)})
		require.NoError(t, err)
	}
	send("old", "Aa")
	c := f.popper(client.WithStart(client.Latest()), client.WithTags("Aa"))
	send("same hash in Java", "BB")
	send("new", "Aa")
	assert.Equal(t, []string{"new"}, bodies(f.take(c, 1)))
}

func TestPopRefusesWhatMakesNoSense(t *testing.T) {
	f := setUp(t, 1)
	for reason, option := range map[string]client.ConsumerOption{
		"WithBroadcast": client.WithBroadcast(), "WithRoundRobin": client.WithRoundRobin(), "WithStopAtEnd": client.WithStopAtEnd(),
		"invisible time": client.WithInvisibleTime(time.Millisecond), "retryMaxTimes": client.WithMaxRetries(17),
	} {
		_, err := f.NewConsumer(f.ctx, group, topic, client.WithPop(), option)
		require.ErrorIs(t, err, client.ErrInvalid, reason)
		assert.ErrorContains(t, err, reason)
	}
	_, err := f.NewReader(f.ctx, topic, client.WithPop())
	assert.ErrorContains(t, err, "needs a group")
	_, err = f.NewConsumer(f.ctx, group, topic, client.WithInvisibleTime(time.Minute))
	assert.ErrorContains(t, err, "needs WithPop")
	assert.ErrorIs(t, f.popper().Seek(f.ctx, client.Earliest()), client.ErrInvalid)
}

func TestPopRidesThroughAFailover(t *testing.T) {
	f := setUpCluster(t)
	stuck, open := gate()
	defer open()
	f.send(numbers(0, 40)...)
	// Every handler is busy, so the kill can take no reply with it.
	handled := f.run(f.popper(client.WithConcurrency(1)), stuck)
	f.await(handled, 1)
	_, err := f.cluster.KillLeader(f.ctx)
	require.NoError(t, err)
	open()
	f.send(numbers(40, 60)...)
	f.awaitBacklog(0, 0)
	assert.ElementsMatch(t, numbers(0, 60), bodies(handled.all()))
	assert.Empty(t, f.reports.all())
}
