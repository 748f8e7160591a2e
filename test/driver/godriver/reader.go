package main

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"

	"github.com/keelmq/keelmq/test/driver"
	"github.com/keelmq/keelmq/test/driver/lines"
)

var pullStatuses = map[primitive.PullStatus]driver.PullStatus{
	primitive.PullFound:         driver.Found,
	primitive.PullNoNewMsg:      driver.NoNewMessage,
	primitive.PullNoMsgMatched:  driver.NoMatch,
	primitive.PullOffsetIllegal: driver.OffsetIllegal,
}

type readerClient struct {
	rocketmq.PullConsumer
	rebalance func()
	// The library pulls by itself from the queues that it owns, and commits only for those.
	// So a reader owns none until it commits.
	owned atomic.Pointer[primitive.MessageQueue]
}

func openReader(req driver.Request) (lines.Client, error) {
	r := new(readerClient)
	c, err := consumer.NewPullConsumer(consumerOptions(req, r.share)...)
	if err != nil {
		return nil, err
	}
	r.PullConsumer, r.rebalance = c, c.Rebalance
	if err := c.Subscribe(req.Config.Topic, subscription(req)); err != nil {
		return nil, err
	}
	return r, c.Start()
}

func (r *readerClient) share(_, _ string, queues []*primitive.MessageQueue, _ []string) []*primitive.MessageQueue {
	if q := r.owned.Load(); q != nil && len(queues) > 0 && queues[0].Topic == q.Topic {
		return []*primitive.MessageQueue{q}
	}
	return nil
}

func (r *readerClient) Serve(req driver.Request) (reply driver.Reply, err error) {
	queue := toQueue(req.Queue)
	switch req.Op {
	case "pull":
		return r.pull(queue, req.Offset, req.Count)
	case "commit":
		r.owned.Store(queue)
		r.rebalance()
		err = errors.Join(r.UpdateOffset(queue, req.Offset), r.PersistOffset(context.Background(), queue.Topic))
	case "committed":
		reply.Offset, err = r.CurrentOffset(queue)
	case "search":
		reply.Offset, err = offsetForTime(r.PullConsumer, queue, req.Millis)
	case "close":
		err = r.Shutdown()
	default:
		err = errUnknownOp
	}
	return reply, err
}

func (r *readerClient) pull(queue *primitive.MessageQueue, offset int64, count int) (driver.Reply, error) {
	result, err := r.PullFrom(context.Background(), queue, offset, count)
	if err != nil {
		return driver.Reply{}, err
	}
	return driver.Reply{
		Status: pullStatuses[result.Status], Offset: result.NextBeginOffset, Min: result.MinOffset, Max: result.MaxOffset,
		Deliveries: fromMessages(result.GetMessageExts()),
	}, nil
}
