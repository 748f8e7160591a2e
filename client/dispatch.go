package client

import (
	"context"
	"errors"
	"iter"
	"sync"
)

// Handler processes one message. Returning nil is [Delivery.Ack]; an error or a
// panic is [Delivery.Nack]. ctx ends when the consumer stops waiting for the
// message: the drain timeout has passed, the queue's lock is lost, or its invisible
// time could not be renewed.
type Handler func(ctx context.Context, d *Delivery) error

// Run calls handle for each message, from several goroutines, until ctx ends or
// the consumer is closed. Then it closes the consumer, and returns what Close does.
func (c *Consumer) Run(ctx context.Context, handle Handler) error {
	// Close reports its result again below.
	defer context.AfterFunc(ctx, func() { _ = c.Close() })()
	var workers sync.WaitGroup
	for range c.concurrency {
		workers.Go(func() {
			for d := c.take(ctx); d != nil; d = c.take(ctx) {
				c.handle(d, handle)
			}
		})
	}
	workers.Wait()
	return c.Close()
}

func (c *Consumer) handle(d *Delivery, handle Handler) {
	defer c.deactivate()
	err := safely(func() error { return handle(d.held(), d) })
	if err == nil {
		d.Ack()
		return
	}
	if _, panicked := errors.AsType[*PanicError](err); panicked {
		c.report(err, "handle message %s", d.ID)
	}
	d.Nack()
}

// Messages yields messages until the consumer is closed, or ctx ends, whose
// cause is the only error that it yields. In a group, each message needs Ack,
// Nack or Reject, at any time before Close and from any goroutine: until then the
// queue's offset stays before it.
func (c *Consumer) Messages(ctx context.Context) iter.Seq2[*Delivery, error] {
	return func(yield func(*Delivery, error) bool) {
		defer context.AfterFunc(ctx, func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.offered.Broadcast()
		})()
		body := func(d *Delivery) bool {
			defer c.deactivate()
			if !c.member {
				defer d.Ack()
			}
			return yield(d, nil)
		}
		for d := c.take(ctx); d != nil; d = c.take(ctx) {
			if !body(d) {
				return
			}
		}
		if ctx.Err() != nil {
			yield(nil, context.Cause(ctx))
		}
	}
}

// take waits for a message, and returns nil when there will be no more. The
// caller is active until it calls deactivate.
func (c *Consumer) take(ctx context.Context) *Delivery {
	d := c.await(ctx)
	if d != nil {
		d.expand()
	}
	return d
}

func (c *Consumer) await(ctx context.Context) *Delivery {
	if c.pop {
		return c.popper.await(ctx)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for !c.closing && ctx.Err() == nil {
		if c.paused || c.head == len(c.ready) {
			if c.atEnd() {
				return nil
			}
			c.offered.Wait()
			continue
		}
		q := c.ready[c.head]
		if c.head++; c.head*2 >= len(c.ready) {
			c.ready, c.head = append(c.ready[:0], c.ready[c.head:]...), 0
		}
		q.listed = false
		if q.hasOffer() {
			d := q.handOut()
			c.active++
			q.offer()
			if c.head < len(c.ready) {
				c.offered.Signal()
			}
			return d
		}
	}
	return nil
}

func (c *Consumer) deactivate() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.active--; c.active == 0 && c.closing {
		c.idle.Broadcast()
	}
}

// atEnd reports whether a consumer made with WithStopAtEnd is done.
func (c *Consumer) atEnd() bool {
	if !c.untilEnd {
		return false
	}
	for _, q := range c.claims {
		if !q.exhausted() {
			return false
		}
	}
	return true
}
