package main

import (
	"context"
	"time"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"

	"github.com/keelmq/keelmq/test/driver"
	"github.com/keelmq/keelmq/test/driver/lines"
)

// settleTime is how long a consumer runs at least. The library sends a heartbeat 1 s after its start, and
// one that overlaps the shutdown reopens the connection and keeps the consumer in its group.
const settleTime = 2 * time.Second

type consumerClient struct {
	started  time.Time
	shutdown func() error
}

func (c consumerClient) Serve(req driver.Request) (driver.Reply, error) {
	if req.Op != "close" {
		return driver.Reply{}, errUnknownOp
	}
	time.Sleep(time.Until(c.started.Add(settleTime)))
	return driver.Reply{}, c.shutdown()
}

func consumerOptions(req driver.Request, strategy consumer.AllocateStrategy) []consumer.Option {
	opts := []consumer.Option{
		consumer.WithNameServer(req.Config.NameServers),
		consumer.WithGroupName(req.Config.Group),
		consumer.WithInstance(instance(req)),
		consumer.WithStrategy(strategy),
		consumer.WithCredentials(credentials(req.Config)),
	}
	opts = append(opts, consumerTLS(req.Config.TLS)...)
	if req.Config.FromFirst {
		opts = append(opts, consumer.WithConsumeFromWhere(consumer.ConsumeFromFirstOffset))
	}
	return opts
}

func subscription(req driver.Request) consumer.MessageSelector {
	if sql := req.Config.App.SQL; sql != "" {
		return consumer.MessageSelector{Type: consumer.SQL92, Expression: sql}
	}
	return consumer.MessageSelector{Type: consumer.TAG, Expression: req.Config.Tags}
}

// reportShares is the library's default strategy, and reports each share of the subscribed topic.
func reportShares(req driver.Request) consumer.AllocateStrategy {
	return func(group, self string, queues []*primitive.MessageQueue, members []string) []*primitive.MessageQueue {
		share := consumer.AllocateByAveragely(group, self, queues, members)
		if len(queues) > 0 && queues[0].Topic == req.Config.Topic {
			lines.Emit(driver.Reply{ID: req.ID, Event: driver.Assigned, Queues: fromQueues(share)})
		}
		return share
	}
}

func deliver(req driver.Request, messages []*primitive.MessageExt) {
	lines.Emit(driver.Reply{ID: req.ID, Event: driver.Delivered, Deliveries: fromMessages(messages)})
}

func openPush(req driver.Request) (lines.Client, error) {
	return startPush(req, func(_ context.Context, messages ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
		deliver(req, messages)
		return consumer.ConsumeSuccess, nil
	})
}

type listener = func(context.Context, ...*primitive.MessageExt) (consumer.ConsumeResult, error)

func startPush(req driver.Request, listen listener, opts ...consumer.Option) (lines.Client, error) {
	c, err := rocketmq.NewPushConsumer(append(consumerOptions(req, reportShares(req)), opts...)...)
	if err != nil {
		return nil, err
	}
	if err := c.Subscribe(req.Config.Topic, subscription(req), listen); err != nil {
		return nil, err
	}
	return consumerClient{time.Now(), c.Shutdown}, c.Start()
}

func openLite(req driver.Request) (lines.Client, error) {
	c, err := rocketmq.NewPullConsumer(consumerOptions(req, reportShares(req))...)
	if err != nil {
		return nil, err
	}
	if err := c.Subscribe(req.Config.Topic, subscription(req)); err != nil {
		return nil, err
	}
	if err := c.Start(); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		for ctx.Err() == nil {
			// The only error is "nothing new".
			if batch, err := c.Poll(ctx, time.Second); err == nil {
				deliver(req, batch.GetMsgList())
				c.ACK(ctx, batch, consumer.ConsumeSuccess)
			}
		}
	}()
	return consumerClient{time.Now(), func() error {
		stop()
		return c.Shutdown()
	}}, nil
}
