package main

import (
	"context"
	"fmt"
	"time"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"

	"github.com/keelmq/keelmq/test/driver"
	"github.com/keelmq/keelmq/test/driver/lines"
)

type producerClient struct{ rocketmq.Producer }

// selector is the library's default, except for a message that names its queue.
type selector struct{ producer.QueueSelector }

func (s selector) Select(m *primitive.Message, queues []*primitive.MessageQueue, lastBroker string) *primitive.MessageQueue {
	if m.Queue != nil {
		return m.Queue
	}
	return s.QueueSelector.Select(m, queues, lastBroker)
}

func producerOptions(req driver.Request) []producer.Option {
	opts := []producer.Option{
		producer.WithNameServer(req.Config.NameServers),
		producer.WithGroupName(req.Config.Group),
		producer.WithInstanceName(instance(req)),
		producer.WithQueueSelector(selector{producer.NewRoundRobinQueueSelector()}),
		producer.WithCredentials(credentials(req.Config)),
	}
	opts = append(opts, producerTLS(req.Config.TLS)...)
	if millis := req.Config.SendTimeoutMillis; millis > 0 {
		opts = append(opts, producer.WithSendMsgTimeout(time.Duration(millis)*time.Millisecond))
	}
	return opts
}

func openProducer(req driver.Request) (lines.Client, error) {
	p, err := rocketmq.NewProducer(producerOptions(req)...)
	if err != nil {
		return nil, err
	}
	return producerClient{p}, p.Start()
}

func (p producerClient) Serve(req driver.Request) (reply driver.Reply, err error) {
	switch req.Op {
	case "send":
		reply.Receipt, err = p.send(req)
	case "close":
		err = p.Shutdown()
	default:
		err = errUnknownOp
	}
	return reply, err
}

func (p producerClient) send(req driver.Request) (driver.Receipt, error) {
	var messages []*primitive.Message
	for _, m := range req.Messages {
		messages = append(messages, toMessage(m))
	}
	if req.Queue.Topic != "" {
		messages[0].Queue = toQueue(req.Queue)
	}

	ctx := context.Background()
	switch req.Mode {
	case driver.OneWay:
		return driver.Receipt{}, p.SendOneWay(ctx, messages...)
	case driver.Async:
		var result *primitive.SendResult
		done := make(chan error, 1)
		err := p.SendAsync(ctx, func(_ context.Context, r *primitive.SendResult, err error) {
			result = r
			done <- err
		}, messages...)
		if err == nil {
			err = <-done
		}
		return receipt(result, err)
	default:
		return receipt(p.SendSync(ctx, messages...))
	}
}

func receipt(result *primitive.SendResult, err error) (driver.Receipt, error) {
	if err != nil {
		return driver.Receipt{}, err
	}
	if result.Status != primitive.SendOK {
		return driver.Receipt{}, fmt.Errorf("send status %d", result.Status)
	}
	return driver.Receipt{Queue: fromQueue(result.MessageQueue), Offset: result.QueueOffset, OffsetID: result.OffsetMsgID}, nil
}
