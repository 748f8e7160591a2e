package workload

import (
	"errors"
	"time"

	"github.com/keelmq/keelmq/jepsen-like/history"
	"github.com/keelmq/keelmq/remoting"
)

const pullHold = 400 * time.Millisecond

// pull makes one pull. The caller records it.
func (c *client) pull(topic string, queue int32, offset int64, hold time.Duration) history.Op {
	op := history.Op{Kind: history.Pull, Topic: topic, Queue: queue, Offset: offset}
	header := remoting.PullHeader{
		Group: "readers", Topic: topic, Queue: queue, Offset: offset, MaxCount: 32,
		SysFlag: remoting.PullSubscription, Hold: hold, Subscription: remoting.Subscription{Expression: "*"},
	}
	if hold > 0 {
		header.SysFlag |= remoting.PullMayHold
	}
	request := remoting.NewCommand(remoting.PullMessage, header.Fields()...)
	if reply := c.call(&op, request, remoting.PullNotFound, remoting.PullRetryImmediately, remoting.PullOffsetMoved); reply != nil {
		page, headerErr := remoting.DecodePullReply(reply)
		op.Next, op.Min, op.Max = page.Next, page.Min, page.Max
		messages, err := Decode(reply.Body)
		op.Messages = messages
		malformed(&op, errors.Join(err, headerErr))
	}
	return op
}

// tail follows a queue with long polls, and passes each new message to seen, unless that is nil.
func (c *client) tail(topic string, queue int32, seen func(history.Message)) {
	rng := c.rand(c.name)
	for offset := int64(0); pace(c.life, rng, 30*time.Millisecond); {
		op := c.pull(topic, queue, offset, pullHold)
		if c.rec.Finish(op); op.Outcome != history.OK {
			continue
		}
		offset = op.Next
		for _, m := range op.Messages {
			if seen != nil {
				seen(m)
			}
		}
	}
}

// watchMinimum looks at the start of a queue once the load has stopped.
func (c *client) watchMinimum(topic string, queue int32) {
	<-c.load.Done()
	for rng, minimum := c.rand(c.name), int64(0); pace(c.life, rng, 200*time.Millisecond); {
		op := c.pull(topic, queue, minimum, 0)
		c.rec.Finish(op)
		minimum = max(minimum, op.Min)
	}
}

// reread pulls from offsets that it has been told exist.
func (c *client) reread() {
	rng := c.rand(c.name)
	var low, high [plainQueues]int64
	for pace(c.load, rng, 150*time.Millisecond) {
		q := rng.Int32N(plainQueues)
		op := c.pull(plainTopic, q, low[q]+rng.Int64N(high[q]-low[q]+1), 0)
		if c.rec.Finish(op); op.Outcome == history.OK {
			low[q], high[q] = max(low[q], op.Min), max(high[q], op.Max, op.Min)
		}
	}
}

// FinalRead reads all of the workloads' queues whole, and reports whether it could. Only then is it recorded as final.
func (e *Env) FinalRead(workloads []Workload) bool {
	c := e.newClient("final", e.cluster.Leader())
	defer c.abort()
	var pulls []history.Op
	for _, w := range workloads {
		for topic, count := range w.Topics {
			for queue := range count {
				for offset, more := int64(0), true; more; {
					op := c.pull(topic, queue, offset, 0)
					if op.Outcome != history.OK || op.Next == offset && offset < op.Max {
						e.rec.Finish(op)
						return false
					}
					pulls, offset, more = append(pulls, op), op.Next, op.Next < op.Max
				}
			}
		}
	}
	for _, op := range pulls {
		op.Final = true
		e.rec.Finish(op)
	}
	return true
}
