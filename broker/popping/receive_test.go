package popping_test

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/broker"
	"github.com/keelmq/keelmq/broker/brokertest"
	"github.com/keelmq/keelmq/broker/popping"
	"github.com/keelmq/keelmq/broker/topics"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
)

func TestOnlyWhatIsNotAcknowledgedReturns(t *testing.T) {
	f := start(t)
	f.store("a", "b", "c")
	c := f.consumer()
	first := requireBodies(t, c.Receive(), "a", "b", "c")
	require.Empty(t, f.consumer().Receive())
	require.NoError(t, c.Acknowledge(first[0], first[2]))
	require.Equal(t, int64(1), f.offset())
	require.Equal(t, fsm.Backlog{Lag: 1, InFlight: 1}, f.Replica.Backlog(group, topic))

	require.NoError(t, c.Acknowledge(first[0]), "a repeat")
	require.ErrorIs(t, c.Hide(first[0], 0, false), popping.ErrStaleHandle)

	require.NoError(t, c.Hide(first[1], 20*time.Millisecond, false))
	second := requireBodies(t, c.Await(), "b")[0]
	require.Equal(t, int32(2), second.Attempt)
	require.Equal(t, message.Record{Topic: topic, QueueOffset: 1, ReconsumeTimes: 1, Body: []byte("b")}, second.Record)
	require.ErrorIs(t, c.Acknowledge(first[1]), popping.ErrStaleHandle)

	require.NoError(t, c.Hide(second, 0, true))
	third := requireBodies(t, c.Receive(), "b")[0]
	require.Equal(t, int32(2), third.Attempt, "a suspended delivery does not count")
	require.NoError(t, c.Acknowledge(third))
	require.Equal(t, int64(3), f.offset())
	require.Zero(t, f.Replica.Backlog(group, topic))
}

func TestHandlesAndInvisibleTimesOutlastTheLeaderAndTheWallClock(t *testing.T) {
	var ahead atomic.Int64
	f := start(t, func(o *broker.Options) {
		o.Clock = func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }
	})
	f.store("a", "b", "c")
	got := f.consumer().Receive()
	require.NoError(t, f.consumer().Hide(got[2], 100*time.Millisecond, false))
	ahead.Store(int64(48 * time.Hour))
	f.Restart()
	f.store("d")
	c := f.consumer()
	require.NoError(t, c.Acknowledge(got[0]))
	returned := bodies(c.Await())
	if len(returned) == 1 {
		returned = append(returned, bodies(c.Await())...)
	}
	require.ElementsMatch(t, []string{"c", "d"}, returned)
	require.Empty(t, c.Receive())
}

func TestManyChangesDoNotStallRedelivery(t *testing.T) {
	f := start(t)
	f.store("a")
	c := f.consumer()
	got := c.Receive()
	held := f.hold(f.consumer())
	for i := range 30 {
		require.NoError(t, c.Hide(got[0], time.Duration(i+1)*time.Minute, false))
	}
	require.NoError(t, c.Hide(got[0], time.Millisecond, false))
	requireBodies(t, f.await(held), "a")
}

func TestAHeldReceiveWakes(t *testing.T) {
	f := start(t)
	c := f.consumer()
	c.Request.Subscription = fsm.Subscription{Type: fsm.ExpressionSQL92, Expression: "TAGS = 'wanted'"}
	c.Request.Invisible = 30 * time.Millisecond
	held := f.hold(c)
	f.store("other", "other", "wanted")
	requireBodies(t, f.await(held), "wanted")

	c.Request.Invisible = time.Hour
	require.NoError(t, c.Acknowledge(requireBodies(t, f.await(f.hold(c)), "wanted")...), "at an expiry")

	held = f.hold(c)
	f.store("other")
	f.Eventually(func() bool { return f.Replica.Backlog(group, topic).Lag == 0 }, "what the filter skips is no lag")
	f.Producer(f.Admin).Store(brokertest.Message(topic, "later", message.PropertyTags, "wanted", message.PropertyTimerDelayMs, "1"))
	requireBodies(t, f.await(held), "later")

	held = f.hold(c)
	f.CreateTopic(topic, 2)
	send := brokertest.Message(topic, "in a new queue", message.PropertyTags, "wanted")
	send.Record.QueueID = 1
	f.Producer(f.Admin).Store(send)
	requireBodies(t, f.await(held), "in a new queue")

	held = f.hold(c)
	require.NoError(t, f.Topics.Delete(f.Admin, topic))
	brokertest.Refused(t, message.NoTopic, (<-held).err)
}

func TestAReceiveFindsARareTagBehindManyOthers(t *testing.T) {
	f := start(t)
	var commands fsm.Commands
	for range 40_000 {
		commands = commands.Append(&message.Record{Topic: topic})
	}
	_, err := f.Lead.Do(commands)
	require.NoError(t, err)
	f.store("rare")
	c := f.consumer()
	c.Request.Subscription.Expression = "rare"
	requireBodies(t, c.Await(), "rare")
}

func TestMoreConsumersThanQueuesAllGetWork(t *testing.T) {
	f := start(t)
	var held []<-chan outcome
	for range 4 {
		c := f.consumer()
		c.Request.MaxCount = 1
		held = append(held, f.hold(c))
	}
	f.store("a", "b", "c", "d")
	var all []string
	for _, each := range held {
		all = append(all, bodies(f.await(each))...)
	}
	require.ElementsMatch(t, []string{"a", "b", "c", "d"}, all)
}

// Without order each message fails once, so that new and due messages are planned together.
func TestConcurrentConsumersShareEveryMessageInOrder(t *testing.T) {
	for _, ordered := range []bool{false, true} {
		t.Run(fmt.Sprint("ordered=", ordered), func(t *testing.T) {
			const total, messageGroups = 600, 12
			f := start(t)
			f.CreateTopic(topic, 3)
			var commands fsm.Commands
			for i := range total {
				properties := message.Properties("").With(message.PropertyMessageGroup, strconv.Itoa(i%messageGroups))
				commands = commands.Append(&message.Record{Topic: topic, QueueID: int32(i % 3), Body: []byte(strconv.Itoa(i)), Properties: properties})
			}
			_, err := f.Lead.Do(commands)
			require.NoError(t, err)

			ctx, finish := context.WithTimeout(t.Context(), time.Minute)
			defer finish()
			var handled [total]atomic.Int32
			var count atomic.Int32
			var consumers sync.WaitGroup
			for range 8 {
				c := f.consumer()
				c.Request.Ordered, c.Request.Hold, c.Request.MaxCount = ordered, time.Minute, 20
				consumers.Go(func() {
					for ctx.Err() == nil {
						got, err := c.Try(ctx, c.Request)
						assert.NoError(t, err)
						var done []popping.Delivery
						for _, d := range got {
							if d.Attempt == 1 && !ordered {
								assert.NoError(t, c.Hide(d, 0, false))
								continue
							}
							i, _ := strconv.Atoi(string(d.Record.Body))
							assert.True(t, !ordered || i < messageGroups || handled[i-messageGroups].Load() == 1, "message %d overtook", i)
							assert.Equal(t, int32(1), handled[i].Add(1), "message %d", i)
							done = append(done, d)
						}
						assert.NoError(t, c.Acknowledge(done...))
						if count.Add(int32(len(done))) == total {
							finish()
						}
					}
				})
			}
			consumers.Wait()
			require.Equal(t, int32(total), count.Load())
			require.Zero(t, f.Replica.Backlog(group, topic))
		})
	}
}

func TestABlockedMessageGroupDoesNotBlockItsQueue(t *testing.T) {
	f := start(t)
	f.configure(func(s *fsm.GroupSettings) { s.Orderly = true })
	f.store("a1")
	c := f.consumer()
	first := c.Receive()
	f.store("a2", "b1", "a3", "b2")
	require.NoError(t, c.Acknowledge(requireBodies(t, c.Receive(), "b1", "b2")...))
	require.Equal(t, fsm.PopUsage{Cursors: 1, InFlight: 3, Undelivered: 2}, f.Replica.PopUsage(group, topic))

	f.Restart()
	c = f.consumer()
	require.Empty(t, c.Receive())
	held := f.hold(c)
	require.NoError(t, c.Acknowledge(first...))
	rest := requireBodies(t, f.await(held), "a2", "a3")
	require.NoError(t, c.Hide(rest[1], 0, false))
	require.Empty(t, c.Receive(), "a3 waits for a2")
	require.NoError(t, c.Hide(rest[0], 0, false))
	requireBodies(t, c.Receive(), "a2", "a3")
}

func TestHigherPrioritiesGoFirst(t *testing.T) {
	f := start(t)
	require.NoError(t, f.Topics.Update(f.Admin, topics.Plain(topic, 3), "+message.type=PRIORITY"))
	send := func(priority string) error {
		_, err := f.Producer(f.Admin).Send(brokertest.Message(topic, priority, message.PropertyPriority, priority))
		return err
	}
	for _, priority := range []string{"0", "1", "9", "2"} {
		require.NoError(t, send(priority))
	}
	brokertest.Refused(t, message.Illegal, send("-1"))
	c := f.consumer()
	c.Request.MaxCount = 3
	got := requireBodies(t, c.Receive(), "9", "2", "1")

	f.configure(func(s *fsm.GroupSettings) { s.Attributes = map[string]string{"+priority.factor": "0"} })
	require.NoError(t, c.Hide(got[0], 0, true))
	c.Request.MaxCount = 1
	f.Eventually(func() bool {
		next := c.Receive()[0]
		return assert.NoError(t, c.Hide(next, 0, true)) && string(next.Record.Body) == "0"
	}, "with a factor of 0 any queue may be first")
}

func TestMessagesInFlightAreBounded(t *testing.T) {
	f := start(t, func(o *broker.Options) { o.MaxInFlight = 2 })
	f.store("a", "b", "c")
	c := f.consumer()
	got := requireBodies(t, c.Receive(), "a", "b")
	_, err := c.Try(t.Context(), c.Request)
	brokertest.Refused(t, message.Busy, err)
	require.ErrorContains(t, err, "2 messages in flight")
	requireBodies(t, f.ConnectPopper(f.Admin, "another", topic).Receive(), "a", "b")

	require.NoError(t, c.Hide(got[0], 0, false))
	require.NoError(t, c.Acknowledge(requireBodies(t, c.Receive(), "a")...), "redelivery goes on at the limit")
	requireBodies(t, c.Receive(), "c")
}

func TestOneAccountCannotTakeAllMemoryForMessagesInFlight(t *testing.T) {
	f := start(t, func(o *broker.Options) { o.Memory = 4 << 20 })
	var commands fsm.Commands
	for range 2000 {
		commands = commands.Append(&message.Record{Topic: topic})
	}
	_, err := f.Lead.Do(commands)
	require.NoError(t, err)
	greedy := f.ConnectPopper(f.Account("greedy", acl.Rights{topic: acl.Sub}, acl.Rights{group: acl.Sub}), group, topic)
	greedy.Request.MaxCount = 64
	for got := make([]popping.Delivery, 1); err == nil; got, err = greedy.Try(t.Context(), greedy.Request) {
		require.NotEmpty(t, got)
	}
	brokertest.Refused(t, message.Busy, err)
	require.ErrorContains(t, err, "no room for more messages in flight")
	require.NotEmpty(t, f.ConnectPopper(f.Admin, "another", topic).Receive())
}

func TestBadRequestsAndStrangersAreRefused(t *testing.T) {
	f := start(t)
	f.store("a")
	c := f.consumer()
	for kind, change := range map[message.Kind]func(*popping.Request){
		message.Invalid:   func(r *popping.Request) { r.Queue = 1 },
		message.NoTopic:   func(r *popping.Request) { r.Topic = "absent" },
		message.BadFilter: func(r *popping.Request) { r.Subscription.Type = "REGEX" },
	} {
		request := c.Request
		change(&request)
		_, err := c.Try(t.Context(), request)
		brokertest.Refused(t, kind, err)
	}
	got := c.Receive()[0]
	require.ErrorIs(t, c.Hide(got, 13*time.Hour, false), popping.ErrInvisibleTime)
	parsed, err := popping.ParseHandle(got.Handle.String())
	require.NoError(t, err)
	require.Equal(t, got.Handle, parsed)
	for _, text := range []string{"", "t-0-0", "x-0-0-1000", "t--1-0-1000", "t-0-0-99999999999"} {
		_, err := popping.ParseHandle(text)
		require.ErrorIs(t, err, popping.ErrStaleHandle, text)
	}

	reader := f.ConnectPopper(f.Account("reader", acl.Rights{topic: acl.Sub}, acl.Rights{group: acl.Sub}), group, topic)
	held := f.hold(reader)
	revoked := f.Account("reader", nil, acl.Rights{group: acl.Sub})
	f.store("secret")
	brokertest.Refused(t, message.Forbidden, (<-held).err)
	reader.Who = revoked
	for _, err := range []error{reader.Acknowledge(got), reader.Hide(got, 0, false), f.Popping.DeadLetter(reader.Who, group, topic, got.Handle)} {
		brokertest.Refused(t, message.Forbidden, err)
	}
	require.Equal(t, int32(1), requireBodies(t, c.Await(), "secret")[0].Attempt)
}

func TestOnePerMessageGroup(t *testing.T) {
	f := start(t)
	f.configure(func(s *fsm.GroupSettings) { s.Orderly = true })
	f.store("a1", "a2", "b1", "a3", "b2")
	c := f.consumer()
	c.Request.OnePerMessageGroup = true
	require.NoError(t, c.Acknowledge(requireBodies(t, c.Receive(), "a1", "b1")...))
	require.NoError(t, c.Acknowledge(requireBodies(t, c.Receive(), "a2", "b2")...))
	requireBodies(t, c.Receive(), "a3")
}

func TestAFIFOTopicKeepsOrderInAnyGroup(t *testing.T) {
	f := start(t)
	require.NoError(t, f.Topics.Update(f.Admin, topics.Plain(topic, 1), "+message.type=FIFO"))
	f.store("a1", "a2", "b1")
	c := f.consumer()
	require.NoError(t, c.Hide(requireBodies(t, c.Receive(), "a1", "b1")[0], 0, false))
	require.NoError(t, c.Acknowledge(requireBodies(t, c.Await(), "a1")...))
	requireBodies(t, c.Await(), "a2")
}

func TestNoMemberSkipsOrTakesWhatOnlyAnotherWants(t *testing.T) {
	f := start(t)
	member := func(tag string) *brokertest.Popper {
		c := f.consumer()
		c.Request.Subscription = fsm.Subscription{Topic: topic, Type: fsm.ExpressionTag, Expression: tag}
		require.NoError(t, c.Heartbeat(group, tag, c.Request.Subscription))
		return c
	}
	a, b := member("a"), member("b")
	f.store("a", "nobody's", "b", "a")
	requireBodies(t, a.Receive(), "a")
	held := f.hold(a)
	failed := requireBodies(t, b.Await(), "b")
	requireBodies(t, f.await(held), "a")

	require.NoError(t, b.Hide(failed[0], 0, false))
	require.Empty(t, a.Receive())
	requireBodies(t, b.Await(), "b")
}
