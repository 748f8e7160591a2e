package client

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/keelmq/keelmq/remoting"
)

type verdict int

const (
	acked verdict = iota
	nacked
	rejected
)

// deadLetterLevel is the delay level that asks for no retry.
const deadLetterLevel = -1

// settle acts on the first verdict on d.
func (q *claim) settle(d *Delivery, v verdict) {
	c := q.consumer
	c.mu.Lock()
	defer c.mu.Unlock()
	if d.settled {
		return
	}
	d.settled = true
	finished := v == acked
	if !finished && d.epoch == q.epoch && q.held.Err() == nil {
		c.mu.Unlock()
		finished = q.fail(d, v == rejected || d.Retries >= c.retryLimit())
		c.mu.Lock()
		if !finished {
			q.redeliver(d)
		}
	}
	q.takeBack(d, finished)
}

// fail reports whether the consumer is rid of a failed message.
func (q *claim) fail(d *Delivery, dead bool) bool {
	c := q.consumer
	switch {
	case dead && !c.shared:
		c.report(errors.New("it failed, and only a group that shares its queues has dead letters"), "drop message %s", d.ID)
		return true
	case !dead && (c.ordered || !c.shared):
		return false
	}
	level := c.retryLevel
	if dead {
		level = deadLetterLevel
	}
	err := c.sendBack(q.held, q.queue.BrokerName, d, level)
	c.report(err, "return message %s to the broker", d.ID)
	return err == nil
}

// sendBack has the broker store a copy of d, for a retry after a delay level or as a dead letter.
func (c *Consumer) sendBack(ctx context.Context, broker string, d *Delivery, level int) error {
	header := remoting.SendBackHeader{
		Group: c.group, Position: d.position, Level: int32(min(level, math.MaxInt32)), RetryLimit: int32(c.retryLimit()), OriginID: d.ID, OriginTopic: d.Topic,
	}
	_, err := c.session.call(ctx, broker, remoting.NewCommand(remoting.SendMessageBack, header.Fields()...))
	return err
}

// redeliver offers a copy of d after a pause. A copy, so that a late call on d
// cannot settle the next try.
func (q *claim) redeliver(d *Delivery) {
	again := *d
	again.settled = false
	again.Retries++
	pause := min(100*time.Millisecond<<min(d.Retries, 7), 10*time.Second)
	time.AfterFunc(pause, func() {
		q.consumer.mu.Lock()
		defer q.consumer.mu.Unlock()
		if again.epoch == q.epoch {
			q.again = append(q.again, &again)
			q.offer()
		}
	})
}
