package client

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/keelmq/keelmq/remoting"
)

// maxBacklogWait is how long a received message waits for a handler before it is given back to the group.
const maxBacklogWait = time.Second

// popper is the part of a consumer made with WithPop that stands in for its claims. It holds messages, not queues:
// each is a lease, and comes from a popSource. It asks for messages only while a handler is free.
type popper struct {
	consumer  *Consumer
	receivers *tasks

	// The consumer's mutex guards the rest.
	wanted  sync.Cond // a source may have to receive
	sources []*popSource
	leases  map[*lease]struct{}
	ready   []*lease
	takers  int // handlers and loops that wait for a message
	bytes   int // of the leases
}

func newPopper(c *Consumer) *popper {
	p := &popper{consumer: c, receivers: newTasks(c.session.tasks.ctx), leases: map[*lease]struct{}{}}
	p.wanted.L = &c.mu
	return p
}

// admit checks that the brokers of a topic's queues will serve the consumer, and gives a new group its start.
func (p *popper) admit(ctx context.Context, queues []Queue) error {
	c := p.consumer
	for _, broker := range brokersOf(queues) {
		// RocketMQ's handles and retries are of another kind.
		if _, err := c.session.call(ctx, broker, remoting.NewCommand(remoting.GetStatus)); errors.Is(err, ErrUnsupported) {
			return fmt.Errorf("%w: WithPop needs keelmq, which broker group %s is not", ErrUnsupported, broker)
		}
		if _, err := c.session.call(ctx, broker, c.session.hello); err != nil {
			return err
		}
		settings, err := c.groupSettings(ctx, broker)
		if err != nil {
			return err
		}
		if c.maxRetries != nil && *c.maxRetries > int(settings.RetryMaxTimes) {
			return invalid("with WithPop the broker counts the retries, and group %s has %d on %s: raise its retryMaxTimes, or lower WithMaxRetries",
				c.group, settings.RetryMaxTimes, broker)
		}
	}
	if c.start == Earliest() { // each receive asks for that
		return nil
	}
	return inParallel(queues, func(queue Queue) error {
		_, err := c.firstOffset(ctx, queue, c.start)
		if hasCode(err, remoting.InvalidParameter) { // another member has begun meanwhile
			return nil
		}
		return err
	})
}

func (c *Consumer) groupSettings(ctx context.Context, broker string) (remoting.GroupConfig, error) {
	return decode[remoting.GroupConfig](c.session.call(ctx, broker, remoting.NewCommand(remoting.GetGroupConfig, remoting.Text("group", c.group))))
}

// brokersOf takes sorted queues.
func brokersOf(queues []Queue) (brokers []string) {
	for _, queue := range queues {
		brokers = append(brokers, queue.BrokerName)
	}
	return slices.Compact(brokers)
}

// assign receives from the brokers that have a topic's queues, and from no others.
func (p *popper) assign(s *subscription, queues []Queue) {
	c, brokers := p.consumer, brokersOf(queues)
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, source := range p.sources {
		if source.subscription == s {
			source.routed = slices.Contains(brokers, source.broker)
			brokers = slices.DeleteFunc(brokers, func(broker string) bool { return broker == source.broker })
		}
	}
	for _, broker := range brokers {
		source := &popSource{popper: p, subscription: s, broker: broker, routed: true, acked: newSignal()}
		p.sources = append(p.sources, source)
		p.receivers.start(source.receive)
		c.session.tasks.start(source.sendAcks)
	}
	p.wanted.Broadcast()
}

// awaitDemand reports false if the consumer closes first.
func (p *popper) awaitDemand(source *popSource) bool {
	c := p.consumer
	c.mu.Lock()
	defer c.mu.Unlock()
	for !c.closing && (!source.routed || c.paused || p.takers <= len(p.ready) || p.bytes > c.prefetch) {
		p.wanted.Wait()
	}
	return !c.closing
}

// accept takes the leases of one reply.
func (p *popper) accept(leases []*lease) {
	type messageGroup struct {
		queue int32
		key   string
	}
	c, last := p.consumer, map[messageGroup]*lease{}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, l := range leases {
		if !l.source.subscription.matches(l.delivery.Tag) { // the broker compares hashes
			l.state = leaseEnding
			l.source.acknowledge(l.handle)
			continue
		}
		p.leases[l], p.bytes = struct{}{}, p.bytes+l.size
		if c.ordered { // the broker orders replies, and leaves the order within one to us
			group := messageGroup{l.queue, l.messageGroup}
			before := last[group]
			if last[group] = l; before != nil {
				before.follower = l
				continue
			}
		}
		p.offer(l)
	}
	time.AfterFunc(min(maxBacklogWait, c.renewalInterval()), func() { p.giveBack(leases) })
}

// offer needs the consumer's mutex.
func (p *popper) offer(l *lease) {
	p.ready = append(p.ready, l)
	p.consumer.offered.Signal()
}

// await is Consumer.await.
func (p *popper) await(ctx context.Context) *Delivery {
	c := p.consumer
	c.mu.Lock()
	defer c.mu.Unlock()
	p.takers++
	defer func() { p.takers-- }()
	for !c.closing && ctx.Err() == nil {
		if c.paused || len(p.ready) == 0 {
			p.wanted.Broadcast()
			c.offered.Wait()
			continue
		}
		l := p.ready[0]
		p.ready[0], p.ready = nil, p.ready[1:]
		if time.Now().Before(l.expires) { // otherwise the process was stalled, and another may have it
			c.active++
			return l.handOut()
		}
	}
	return nil
}

// giveBack releases those of the leases that no handler has begun.
func (p *popper) giveBack(leases []*lease) {
	c := p.consumer
	var unbegun []*lease
	c.mu.Lock()
	for _, l := range leases {
		if l.state == leaseWaiting {
			l.state, unbegun = leaseEnding, append(unbegun, l)
		}
	}
	p.ready = slices.DeleteFunc(p.ready, func(l *lease) bool { return l.state != leaseWaiting })
	c.mu.Unlock()
	c.report(inParallel(unbegun, (*lease).release), "give messages back to group %s", c.group)
}

func (p *popper) allLeases() []*lease {
	p.consumer.mu.Lock()
	defer p.consumer.mu.Unlock()
	return slices.Collect(maps.Keys(p.leases))
}

// flush returns once the brokers have all acknowledgements so far.
func (p *popper) flush(ctx context.Context) error {
	p.consumer.mu.Lock()
	sources := slices.Clone(p.sources)
	p.consumer.mu.Unlock()
	return inParallel(sources, func(s *popSource) error { return s.flush(ctx) })
}

// stop ends the work of a consumer that is closing.
func (p *popper) stop() (err error) {
	c := p.consumer
	deadline := time.Now().Add(c.drainTimeout)
	c.mu.Lock()
	p.wanted.Broadcast()
	c.mu.Unlock()
	p.receivers.stop() // first, or a waiting receive would take what is given back
	p.giveBack(p.allLeases())
	if p.drain(deadline) {
		err = inParallel(p.allLeases(), (*lease).leave)
	} else {
		p.abandon()
		err = c.drainError()
	}
	return errors.Join(err, p.flush(c.session.tasks.ctx))
}

// drain reports whether the running handlers ended in time.
func (p *popper) drain(deadline time.Time) bool {
	c := p.consumer
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.active > 0 && time.Now().Before(deadline) {
		c.awaitIdle(time.Until(deadline))
	}
	return c.active == 0
}

// abandon ends the handlers' contexts. Their messages are left to expire: a handler may still be at work.
func (p *popper) abandon() {
	p.consumer.mu.Lock()
	defer p.consumer.mu.Unlock()
	for l := range p.leases {
		if l.lose != nil {
			l.lose()
		}
	}
}
