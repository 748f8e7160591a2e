package client

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// readerGroup is the group that RocketMQ's own tools read as.
const readerGroup = "TOOLS_CONSUMER"

// Consumer receives messages, through [Consumer.Run] or [Consumer.Messages].
// Each message is delivered at least once.
type Consumer struct {
	consumerConfig
	client  *Client
	session *session
	group   string
	// member is false for a reader, which brokers know nothing of.
	member bool
	// shared is set if the members divide the queues and brokers keep the offsets.
	shared        bool
	subscriptions []*subscription
	balancer      *balancer
	popper        *popper // nil without WithPop
	close         func() error

	mu      sync.Mutex // also guards the claims' windows
	offered sync.Cond  // take may have something to return
	idle    sync.Cond  // a claim that is being given up may have drained
	claims  map[Queue]*claim
	ready   []*claim // those with a message to hand out, in turn from head
	head    int
	active  int // handlers and loop bodies that are running
	paused  bool
	closing bool
}

// NewConsumer joins a group, whose members share a topic's queues and whose
// offsets the brokers keep. It returns once it knows where it starts in each of
// its queues, and fails with [ErrTopicNotFound] if a topic does not exist. ctx
// bounds only this call.
func (c *Client) NewConsumer(ctx context.Context, group, topic string, options ...ConsumerOption) (*Consumer, error) {
	if err := invalidName(message.CheckGroup(group)); err != nil {
		return nil, err
	}
	return newConsumer(ctx, c, group, true, topic, options)
}

// NewReader returns a consumer with no group: it reads all of a topic's queues
// and leaves no trace on the brokers. Its messages need no Ack.
func (c *Client) NewReader(ctx context.Context, topic string, options ...ConsumerOption) (*Consumer, error) {
	return newConsumer(ctx, c, readerGroup, false, topic, options)
}

func newConsumer(ctx context.Context, cl *Client, group string, member bool, topic string, options []ConsumerOption) (*Consumer, error) {
	config, err := newConsumerConfig(topic, options)
	if err != nil {
		return nil, err
	}
	if config.pop && !member {
		return nil, invalid("WithPop needs a group, for which the broker keeps what is in flight: use NewConsumer")
	}
	c := &Consumer{
		consumerConfig: config, client: cl, group: group, member: member, shared: member && !config.broadcast,
		claims: map[Queue]*claim{},
	}
	if c.shared {
		c.topics = append(c.topics, Subscription{Topic: c.retryTopic()})
	}
	for i, s := range c.topics {
		compiled, err := s.compile()
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(c.topics[:i], func(other Subscription) bool { return other.Topic == s.Topic }) {
			return nil, invalid("topic %s is subscribed twice", s.Topic)
		}
		c.subscriptions = append(c.subscriptions, compiled)
	}
	c.offered.L, c.idle.L = &c.mu, &c.mu
	c.close = sync.OnceValue(c.shutDown)
	c.session = newSession(cl)
	c.balancer = newBalancer(c)
	if c.pop {
		c.popper = newPopper(c)
	}
	c.session.serve, c.session.reconnected = c.serve, c.balancer.due.raise
	if member {
		c.session.hello = c.heartbeat()
	}
	if err = adopt(cl, cl.consumers, c); err == nil {
		err = c.balancer.join(ctx)
	}
	if err != nil {
		_ = c.Close() // nothing was handed out
		return nil, err
	}
	return c, nil
}

func (c *Consumer) retryTopic() string { return message.RetryTopicPrefix + c.group }

func (c *Consumer) heartbeat() *remoting.Command {
	type consumerData struct {
		remoting.ConsumerData
		Subscriptions []*subscription `json:"subscriptionDataSet"`
	}
	data := remoting.ConsumerData{
		Group: c.group, ConsumeType: remoting.ConsumePassively, MessageModel: remoting.Clustering, ConsumeFrom: c.start.wireName(),
	}
	if c.pop {
		data.ConsumeType = remoting.ConsumeByPop
	}
	if c.broadcast {
		data.MessageModel = remoting.Broadcasting
	}
	return remoting.NewCommand(remoting.Heartbeat).WithBody(remoting.Marshal(struct {
		remoting.HeartbeatData
		Consumers []consumerData `json:"consumerDataSet"`
	}{remoting.HeartbeatData{ClientID: c.session.id, Producers: []remoting.ProducerData{}}, []consumerData{{data, c.subscriptions}}}))
}

// Queues returns the queues that the consumer is reading now, without those of
// the group's retry topic. With [WithPop] it has none of its own.
func (c *Consumer) Queues() []Queue {
	c.mu.Lock()
	defer c.mu.Unlock()
	var queues []Queue
	for queue, q := range c.claims {
		if q.open && queue.Topic != c.retryTopic() {
			queues = append(queues, queue)
		}
	}
	slices.SortFunc(queues, Queue.Compare)
	return queues
}

// Pause stops handing out messages. The consumer keeps its queues.
func (c *Consumer) Pause() { c.setPaused(true) }

// Resume undoes Pause.
func (c *Consumer) Resume() { c.setPaused(false) }

func (c *Consumer) setPaused(paused bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.paused = paused
	c.offered.Broadcast()
}

// Seek moves the given queues, or else all of [Consumer.Queues], to a position
// and commits it. Other members' queues stay where they are.
func (c *Consumer) Seek(ctx context.Context, to Position, queues ...Queue) error {
	if c.pop {
		return invalid("with WithPop the whole group shares each queue, so one member cannot move it: use Client.Reset")
	}
	if len(queues) == 0 {
		queues = c.Queues()
	}
	return inParallel(queues, func(queue Queue) error {
		offset, err := to.resolve(ctx, c.session, queue)
		if err != nil {
			return err
		}
		q := c.moveTo(queue, offset)
		if q == nil {
			return invalid("this consumer is not reading queue %d of %s on %s", queue.QueueID, queue.Topic, queue.BrokerName)
		}
		return q.commit(ctx, true)
	})
}

// moveTo returns the claim that it moved, if the consumer has one on queue.
func (c *Consumer) moveTo(queue Queue, offset int64) *claim {
	c.mu.Lock()
	defer c.mu.Unlock()
	q := c.claims[queue]
	if q == nil || !q.open {
		return nil
	}
	q.reset(offset)
	return q
}

// Commit stores the group's progress now, and not at the next commit interval.
// With [WithPop] it waits until the acknowledgements so far are stored.
func (c *Consumer) Commit(ctx context.Context) error {
	if c.pop {
		return c.popper.flush(ctx)
	}
	return inParallel(c.allClaims(), func(q *claim) error { return q.commit(ctx, false) })
}

func (c *Consumer) allClaims() []*claim {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.claims))
}

// Close stops handing out messages, waits up to the drain timeout for running
// handlers and loop bodies, commits, and leaves the group. Messages that are not
// finished by then go to the queue's next consumer. Do not call it from a
// handler or a loop body: it would wait for itself.
func (c *Consumer) Close() error { return c.close() }

func (c *Consumer) shutDown() error {
	c.mu.Lock()
	c.closing = true
	c.offered.Broadcast()
	c.idle.Broadcast()
	c.mu.Unlock()
	c.balancer.tasks.stop()
	err := inParallel(c.allClaims(), func(q *claim) error {
		q.giveUp()
		<-q.done
		return q.err
	})
	if c.pop {
		err = c.popper.stop()
	}
	if c.member {
		c.session.leave(remoting.UnregisterHeader{ConsumerGroup: c.group}, min(c.client.timeout, attemptTimeout))
	}
	c.session.tasks.stop()
	disown(c.client, c.client.consumers, c)
	return err
}

func (c *Consumer) drainError() error {
	return fmt.Errorf("messages were still in progress after %v: %w", c.drainTimeout, context.DeadlineExceeded)
}

// awaitIdle is c.idle.Wait, for a limited time.
func (c *Consumer) awaitIdle(limit time.Duration) {
	alarm := time.AfterFunc(limit, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.idle.Broadcast()
	})
	defer alarm.Stop()
	c.idle.Wait()
}

// report passes on a background error, unless stopping is its cause.
func (c *Consumer) report(err error, format string, args ...any) {
	if err != nil && !errors.Is(err, context.Canceled) && !errors.Is(err, ErrClosed) {
		c.client.onError(fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), err))
	}
}

func (c *Consumer) serve(conn *remoting.Conn, request *remoting.Command) {
	const resetOffsets remoting.Code = 220
	switch request.Code {
	case remoting.NotifyConsumersChanged:
		c.balancer.due.raise()
	case resetOffsets:
		reset, err := decode[struct {
			Offsets remoting.QueueTable[int64] `json:"offsetTable"`
		}](request, nil)
		c.report(err, "reset offsets")
		for queue, offset := range reset.Offsets {
			c.moveTo(queue, offset)
		}
	default:
		refuse(conn, request)
	}
}
