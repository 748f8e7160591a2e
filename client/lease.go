package client

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// handle names one delivery of a message, within its source.
type handle struct {
	queue   int32
	offset  int64
	receipt int32
}

type leaseState int

const (
	leaseWaiting leaseState = iota
	leaseBegun
	// leaseEnding has had its verdict, or is being given back.
	leaseEnding
)

// lease is a POP consumer's hold on one message, which the broker hides from the rest of the group.
type lease struct {
	handle
	source       *popSource
	delivery     *Delivery
	size         int
	messageGroup string

	// The consumer's mutex guards these.
	state   leaseState
	expires time.Time
	// follower is the next of its message group in the same reply.
	follower *lease
	// These are set when it is handed out. held is the handler's context.
	renewal *time.Timer
	held    context.Context
	lose    context.CancelFunc

	// changing keeps a renewal from overtaking the lease's last change.
	changing sync.Mutex
}

// handOut needs the consumer's mutex.
func (l *lease) handOut() *Delivery {
	p := l.source.popper
	l.state = leaseBegun
	l.held, l.lose = context.WithCancel(context.Background()) // with no parent to keep it, it may outlast an early Ack
	l.renewal = time.AfterFunc(time.Until(l.expires)-p.consumer.invisible+p.consumer.renewalInterval(), l.renew)
	return l.delivery
}

func (l *lease) renew() {
	c := l.source.popper.consumer
	l.changing.Lock()
	defer l.changing.Unlock()
	c.mu.Lock()
	begun, expires := l.state == leaseBegun, l.expires
	c.mu.Unlock()
	if !begun {
		return
	}
	ctx, cancel := context.WithDeadline(l.held, expires)
	defer cancel()
	asked := time.Now()
	err := l.hide(ctx, c.invisible, false)
	for errors.Is(err, ErrUnavailable) && ctx.Err() == nil {
		asked = time.Now()
		err = l.hide(ctx, c.invisible, false)
	}
	c.mu.Lock()
	if begun = l.state == leaseBegun; begun && err == nil {
		l.expires = asked.Add(c.invisible)
		l.renewal.Reset(c.renewalInterval() - time.Since(asked))
	}
	c.mu.Unlock()
	if begun && err != nil {
		l.lose()
		c.report(err, "keep %v hidden at offset %d of queue %d", l.source, l.offset, l.queue)
	}
}

// hide sets the invisible time anew. With suspend, the next delivery does not count as a retry.
func (l *lease) hide(ctx context.Context, invisible time.Duration, suspend bool) error {
	s, c := l.source, l.source.popper.consumer
	header := remoting.AckHeader{
		Group: c.group, Topic: s.subscription.Topic, Queue: l.queue, Offset: l.offset, Pop: remoting.PopReplyHeader{Receipt: l.receipt},
		BrokerName: s.broker, Invisible: invisible, Suspend: suspend,
	}
	_, err := c.session.call(ctx, s.broker, remoting.NewCommand(remoting.ChangeInvisibleTime, header.Fields()...))
	return err
}

// settle acts on the first verdict.
func (l *lease) settle(v verdict) {
	p, c := l.source.popper, l.source.popper.consumer
	if !l.beginEnding() {
		return
	}
	finished := v == acked
	if !finished {
		l.changing.Lock()
		defer l.changing.Unlock()
		var err error
		finished, err = l.fail(v)
		c.report(err, "return message %s to the broker", l.delivery.ID)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if finished {
		l.source.acknowledge(l.handle)
		// Otherwise the followers are never offered, and go back with the rest of their reply.
		if l.follower != nil && l.follower.state == leaseWaiting {
			p.offer(l.follower)
		}
	}
	l.end()
}

// beginEnding reports whether the lease was with a handler, and had no verdict.
func (l *lease) beginEnding() bool {
	c := l.source.popper.consumer
	c.mu.Lock()
	defer c.mu.Unlock()
	if l.state != leaseBegun {
		return false
	}
	l.state = leaseEnding
	return true
}

// fail hides a message until its retry, or else stores it as a dead letter: then it is finished.
func (l *lease) fail(v verdict) (finished bool, err error) {
	c, ctx, retries := l.source.popper.consumer, l.held, l.delivery.Retries
	if ctx.Err() != nil {
		return false, nil //nolint:nilerr // the lease is lost, so the message returns anyway
	}
	settings, err := l.source.groupSettings(ctx)
	switch {
	case err != nil:
		return false, err
	case retries >= int(settings.RetryMaxTimes): // the broker makes the dead letter, in one step
		return false, l.hide(ctx, 0, false)
	case v == rejected || c.maxRetries != nil && retries >= *c.maxRetries:
		err = c.sendBack(ctx, l.source.broker, l.delivery, deadLetterLevel)
		return err == nil, err
	}
	delays, step := settings.RetryPolicy.Delays(), retries
	if c.retryLevel > 0 {
		delays, step = message.DefaultDelayLevels(), c.retryLevel-1
	}
	return false, l.hide(ctx, delays[min(step, len(delays)-1)], false)
}

// leave releases a message that has had no verdict, or else waits for the verdict to reach the broker.
func (l *lease) leave() error {
	if l.beginEnding() {
		return l.release()
	}
	l.changing.Lock()
	defer l.changing.Unlock()
	return nil
}

// release makes the message due at once, at no cost of a retry. The caller has set leaseEnding.
func (l *lease) release() error {
	p := l.source.popper
	l.changing.Lock()
	defer l.changing.Unlock()
	err := l.hide(p.consumer.session.tasks.ctx, 0, true)
	p.consumer.mu.Lock()
	defer p.consumer.mu.Unlock()
	l.end()
	if hasCode(err, remoting.NoMessage) { // it is no longer ours
		return nil
	}
	return err
}

// end needs the consumer's mutex.
func (l *lease) end() {
	p := l.source.popper
	if l.renewal != nil {
		l.renewal.Stop()
	}
	delete(p.leases, l)
	wasFull := p.bytes > p.consumer.prefetch
	if p.bytes -= l.size; wasFull {
		p.wanted.Broadcast()
	}
}
