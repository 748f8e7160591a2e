package main

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"

	"github.com/keelmq/keelmq/test/driver"
	"github.com/keelmq/keelmq/test/driver/lines"
)

const requestTimeout = 30 * time.Second

// app is the application that driver.App describes.
type app struct {
	opened   driver.Request
	producer producerClient
	consumer lines.Client // nil without a topic
}

func openApp(req driver.Request) (lines.Client, error) {
	config := req.Config.App
	opts := append(producerOptions(req), producer.WithNamespace(config.Namespace))
	if config.Transactional {
		return openTransactor(req, opts)
	}
	if config.TraceTopic != "" {
		opts = append(opts, producer.WithTrace(traceConfig(req.Config)))
	}
	p, err := rocketmq.NewProducer(opts...)
	if err != nil {
		return nil, err
	}
	a := &app{opened: req, producer: producerClient{p}}
	if err := p.Start(); err != nil || req.Config.Topic == "" {
		return a, err
	}
	if a.consumer, err = startPush(req, a.consume, appOptions(req.Config)...); err != nil {
		return nil, errors.Join(err, p.Shutdown())
	}
	return a, nil
}

func traceConfig(c driver.Config) *primitive.TraceConfig {
	return &primitive.TraceConfig{TraceTopic: c.App.TraceTopic, NamesrvAddrs: c.NameServers, Credentials: credentials(c)}
}

func appOptions(c driver.Config) []consumer.Option {
	opts := []consumer.Option{consumer.WithNamespace(c.App.Namespace), consumer.WithConsumerOrder(c.App.Orderly)}
	if c.App.Broadcast {
		opts = append(opts, consumer.WithConsumerModel(consumer.BroadCasting))
	}
	if c.App.MaxRetries != 0 {
		opts = append(opts, consumer.WithMaxReconsumeTimes(c.App.MaxRetries))
	}
	if c.App.TraceTopic != "" {
		opts = append(opts, consumer.WithTrace(traceConfig(c)))
	}
	return opts
}

func (a *app) consume(ctx context.Context, messages ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
	m := messages[0]
	report(a.opened, m)
	if consumer.GetReplyToClient(m) != "" {
		if err := a.answer(ctx, m); err != nil {
			return consumer.ConsumeRetryLater, err
		}
	}
	pause, _ := strconv.Atoi(m.GetProperty(driver.Pause)) // none if missing
	time.Sleep(time.Duration(pause) * time.Millisecond)
	failures, _ := strconv.Atoi(m.GetProperty(driver.Failures)) // none if missing
	switch {
	case int(m.ReconsumeTimes) >= failures:
		return consumer.ConsumeSuccess, nil
	case a.opened.Config.App.Orderly:
		return consumer.SuspendCurrentQueueAMoment, nil
	}
	return consumer.ConsumeRetryLater, nil
}

func (a *app) answer(ctx context.Context, request *primitive.MessageExt) error {
	// The library drops the body that it is given here.
	answer, err := consumer.CreateReplyMessage(request, nil)
	if err == nil {
		answer.Body = append([]byte("re: "), request.Body...)
		_, err = a.producer.SendSync(ctx, answer)
	}
	return err
}

func report(opened driver.Request, m *primitive.MessageExt) {
	deliveries := fromMessages([]*primitive.MessageExt{m})
	deliveries[0].Properties[driver.Reconsumed] = strconv.Itoa(int(m.ReconsumeTimes))
	lines.Emit(driver.Reply{ID: opened.ID, Event: driver.Delivered, Deliveries: deliveries})
}

func (a *app) Serve(req driver.Request) (driver.Reply, error) {
	if req.Op == "request" {
		m := toMessage(req.Messages[0])
		m.Queue = toQueue(req.Queue)
		answer, err := a.producer.Request(context.Background(), requestTimeout, m)
		if err != nil {
			return driver.Reply{}, err
		}
		return driver.Reply{Deliveries: []driver.Delivery{{Message: driver.Message{Body: answer.Body}}}}, nil
	}
	if req.Op == "close" && a.consumer != nil {
		if reply, err := a.consumer.Serve(req); err != nil {
			return reply, err
		}
	}
	return a.producer.Serve(req)
}
