package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// balancer decides which queues a consumer reads. As in RocketMQ, each member
// works out its own share from the route and the list of members.
type balancer struct {
	consumer *Consumer
	tasks    *tasks
	due      signal
	// original is the queues that existed at the start. Any other is read from its
	// beginning, since all of it is newer than the consumer.
	original map[Queue]bool
}

func newBalancer(c *Consumer) *balancer {
	return &balancer{consumer: c, tasks: newTasks(c.session.tasks.ctx), due: newSignal(), original: map[Queue]bool{}}
}

// join takes the first share, and then follows changes in the background.
func (b *balancer) join(ctx context.Context) error {
	c := b.consumer
	for _, s := range c.subscriptions {
		if s.Topic == c.retryTopic() {
			continue
		}
		if err := b.admit(ctx, s); err != nil {
			return err
		}
	}
	complete, err := b.balance(ctx)
	if err != nil {
		return err
	}
	for _, q := range c.allClaims() {
		select {
		case err := <-q.started:
			if err != nil {
				return fmt.Errorf("open %v: %w", q, err)
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	b.tasks.start(func() { b.follow(complete) })
	return nil
}

// admit checks that a subscription can be served.
func (b *balancer) admit(ctx context.Context, s *subscription) error {
	c := b.consumer
	route, err := c.client.names.route(ctx, s.Topic)
	if err != nil {
		return err
	}
	queues := queuesOf(s.Topic, route, message.PermRead)
	if len(queues) == 0 {
		return fmt.Errorf("%w: topic %s has no readable queue", ErrPermission, s.Topic)
	}
	for _, queue := range queues {
		b.original[queue] = true
	}
	if s.Type == remoting.ExpressionSQL92 {
		// Not through the consumer's session: its heartbeat would give the group the bad filter.
		_, err = c.client.admin.call(ctx, queues[0].BrokerName, remoting.NewCommand(remoting.CheckClientConfig).WithBody(remoting.Marshal(struct {
			ClientID     string        `json:"clientId"`
			Group        string        `json:"group"`
			Subscription *subscription `json:"subscriptionData"`
		}{c.session.id, c.group, s})))
	}
	if err == nil && c.pop {
		err = c.popper.admit(ctx, queues)
	}
	return err
}

func (b *balancer) follow(complete bool) {
	c, ctx := b.consumer, b.tasks.ctx
	for setbacks := 0; ; {
		wait := c.client.refresh
		if setbacks++; complete {
			setbacks = 0
		} else {
			wait = min(wait, 25*time.Millisecond<<min(setbacks, 10))
		}
		select {
		case <-b.due:
		case <-time.After(wait):
		case <-ctx.Done():
			return
		}
		var err error
		complete, err = b.balance(ctx)
		c.report(err, "divide the queues of group %s", c.group)
	}
}

// balance brings the claims in line with the share of each topic. A topic whose
// share cannot be worked out keeps its claims.
func (b *balancer) balance(ctx context.Context) (complete bool, failure error) {
	c := b.consumer
	complete = true
	var members []string
	for _, s := range c.subscriptions {
		route, err := c.client.names.route(ctx, s.Topic)
		queues := queuesOf(s.Topic, route, message.PermRead)
		if err == nil && c.member {
			for _, broker := range route.Brokers {
				c.session.link(broker.Name) // other members may ask any of them who belongs
			}
		}
		if err == nil && c.pop {
			c.popper.assign(s, queues)
			continue
		}
		if err == nil && c.shared && len(queues) > 0 {
			if members == nil {
				members, err = b.members(ctx, route.Brokers)
			}
			queues = allocate(queues, slices.Index(members, c.session.id), len(members), c.roundRobin)
		}
		if err == nil {
			b.assign(s, queues)
			continue
		}
		complete = false
		// The first heartbeat creates the retry topic, and name servers hear of it a moment later.
		if s.Topic != c.retryTopic() || !errors.Is(err, ErrTopicNotFound) {
			failure = err
		}
		if errors.Is(err, ErrUnavailable) {
			break
		}
	}
	return complete, failure
}

// members returns the group's client IDs in order. The consumer's is among them.
func (b *balancer) members(ctx context.Context, brokers []remoting.BrokerData) ([]string, error) {
	c := b.consumer
	names := make([]string, len(brokers))
	for i, broker := range brokers {
		names[i] = broker.Name
	}
	slices.Sort(names)
	return firstOf(ctx, names, attemptTimeout, func(ctx context.Context, broker string) ([]string, error) {
		request := remoting.NewCommand(remoting.GetConsumerList, remoting.ConsumerGroupHeader{Group: c.group}.Fields()...)
		list, err := decode[remoting.ConsumerList](c.session.call(ctx, broker, request))
		if !errors.Is(err, ErrUnavailable) && !slices.Contains(list.ClientIDs, c.session.id) {
			// The broker has evicted us, or refused the heartbeat: then this says why.
			if _, err = c.session.call(ctx, broker, c.session.hello); err == nil {
				list, err = decode[remoting.ConsumerList](c.session.call(ctx, broker, request))
			}
		}
		if err == nil && !slices.Contains(list.ClientIDs, c.session.id) {
			err = fmt.Errorf("broker group %s does not list this consumer as a member", broker)
		}
		slices.Sort(list.ClientIDs)
		return slices.Compact(list.ClientIDs), err
	}, func([]string) {})
}

// allocate returns the share of the member at index, exactly as RocketMQ's
// average and circle strategies compute it.
func allocate(queues []Queue, index, members int, roundRobin bool) (share []Queue) {
	if index < 0 {
		return nil
	}
	if roundRobin {
		for i := index; i < len(queues); i += members {
			share = append(share, queues[i])
		}
		return share
	}
	start := func(i int) int { return i*(len(queues)/members) + min(i, len(queues)%members) }
	return queues[start(index):start(index+1)]
}

func (b *balancer) assign(s *subscription, share []Queue) {
	c := b.consumer
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closing {
		return
	}
	for queue, q := range c.claims {
		if _, ours := slices.BinarySearchFunc(share, queue, Queue.Compare); !ours && queue.Topic == s.Topic {
			q.giveUp()
		}
	}
	for _, queue := range share {
		// A claim that is still draining calls for another round when it ends.
		if c.claims[queue] == nil {
			start := Earliest()
			if b.original[queue] {
				start = c.start
			}
			q := newClaim(c, queue, s, start)
			c.claims[queue] = q
			c.session.tasks.start(q.run)
		}
	}
}
