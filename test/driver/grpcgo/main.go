// Grpcgo runs the official Go gRPC client for package driver, whose grpc.go describes the clients.
package main

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"time"

	rmq "github.com/apache/rocketmq-clients/golang/v5"
	"github.com/apache/rocketmq-clients/golang/v5/credentials"
	v2 "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"

	"github.com/keelmq/keelmq/test/driver"
	"github.com/keelmq/keelmq/test/driver/lines"
)

const awaitDuration = 5 * time.Second

var errUnknownOp = errors.New("the Go gRPC driver has no such op for this client")

func main() {
	lines.Serve("github.com/apache/rocketmq-clients/golang/v5",
		map[string]lines.Opener{"producer": openProducer, "simple": openSimple, "push": openPush})
}

func configOf(c driver.Config) *rmq.Config {
	return &rmq.Config{
		Endpoint: c.Endpoint, ConsumerGroup: c.Group,
		Credentials: &credentials.SessionCredentials{AccessKey: c.AccessKey, AccessSecret: c.SecretKey},
	}
}

func start(client interface{ Start() error }, c driver.Config) error {
	if timed, ok := client.(interface{ SetRequestTimeout(time.Duration) }); ok && c.SendTimeoutMillis > 0 {
		timed.SetRequestTimeout(time.Duration(c.SendTimeoutMillis) * time.Millisecond)
	}
	return client.Start()
}

func subscription(c driver.Config) map[string]*rmq.FilterExpression {
	filter := rmq.NewFilterExpression(c.Tags)
	if c.App.SQL != "" {
		filter = rmq.NewFilterExpressionWithType(c.App.SQL, rmq.SQL92)
	}
	return map[string]*rmq.FilterExpression{c.Topic: filter}
}

func toMessage(m driver.Message) *rmq.Message {
	message := &rmq.Message{Topic: m.Topic, Body: m.Body}
	message.SetKeys(strings.Fields(m.Keys)...)
	if m.Tag != "" {
		message.SetTag(m.Tag)
	}
	if m.MessageGroup != "" {
		message.SetMessageGroup(m.MessageGroup)
	}
	if m.DueMillis != 0 {
		message.SetDelayTimestamp(time.UnixMilli(m.DueMillis))
	}
	for name, value := range m.Properties {
		message.AddProperty(name, value)
	}
	return message
}

func fromView(v *rmq.MessageView) driver.Delivery {
	text := func(s *string) string {
		if s == nil {
			return ""
		}
		return *s
	}
	return driver.Delivery{
		Topic: v.GetTopic(), Tag: text(v.GetTag()), Keys: strings.Join(v.GetKeys(), " "), Properties: v.GetProperties(),
		Body: v.GetBody(), MessageGroup: text(v.GetMessageGroup()), MessageID: v.GetMessageId(), Attempt: int(v.GetDeliveryAttempt()),
	}
}

func deliver(id int64, v *rmq.MessageView) {
	lines.Emit(driver.Reply{ID: id, Event: driver.Delivered, Deliveries: []driver.Delivery{fromView(v)}})
}

type producer struct{ rmq.Producer }

func openProducer(req driver.Request) (lines.Client, error) {
	p, err := rmq.NewProducer(configOf(req.Config), rmq.WithTopics(req.Config.Topic),
		rmq.WithTransactionChecker(&rmq.TransactionChecker{Check: func(v *rmq.MessageView) rmq.TransactionResolution {
			deliver(req.ID, v)
			return map[string]rmq.TransactionResolution{"commit": rmq.COMMIT, "rollback": rmq.ROLLBACK}[v.GetProperties()[driver.CheckedDecision]]
		}}))
	if err != nil {
		return nil, err
	}
	return producer{p}, start(p, req.Config)
}

func (p producer) Serve(req driver.Request) (reply driver.Reply, err error) {
	switch req.Op {
	case "send":
		var receipts []*rmq.SendReceipt
		if receipts, err = p.send(req.Messages[0]); err == nil {
			reply.Receipt = driver.Receipt{MessageID: receipts[0].MessageID, RecallHandle: receipts[0].RecallHandle}
		}
	case "recall":
		reply.Receipt.MessageID, err = p.Recall(context.Background(), req.Topic, req.Handle)
	case "close":
		err = p.GracefulStop()
	default:
		err = errUnknownOp
	}
	return reply, err
}

func (p producer) send(m driver.Message) ([]*rmq.SendReceipt, error) {
	decision, transactional := m.Properties[driver.Decision]
	if !transactional {
		return p.Send(context.Background(), toMessage(m))
	}
	transaction := p.BeginTransaction()
	receipts, err := p.SendWithTransaction(context.Background(), toMessage(m), transaction)
	switch {
	case err != nil:
	case decision == "commit":
		err = transaction.Commit()
	case decision == "rollback":
		err = transaction.RollBack()
	}
	return receipts, err
}

// simple serves one request at a time.
type simple struct {
	rmq.SimpleConsumer
	held map[string]*rmq.MessageView
}

func openSimple(req driver.Request) (lines.Client, error) {
	c, err := rmq.NewSimpleConsumer(configOf(req.Config),
		rmq.WithSimpleAwaitDuration(awaitDuration), rmq.WithSimpleSubscriptionExpressions(subscription(req.Config)))
	if err != nil {
		return nil, err
	}
	return simple{c, map[string]*rmq.MessageView{}}, start(c, req.Config)
}

func (s simple) Serve(req driver.Request) (reply driver.Reply, err error) {
	invisible := time.Duration(req.Millis) * time.Millisecond
	switch req.Op {
	case "receive":
		var views []*rmq.MessageView
		views, err = s.Receive(context.Background(), int32(req.Count), invisible)
		if status, ok := rmq.AsErrRpcStatus(err); ok && status.GetCode() == int32(v2.Code_MESSAGE_NOT_FOUND) {
			err = nil
		}
		for _, v := range views {
			s.held[v.GetMessageId()] = v
			reply.Deliveries = append(reply.Deliveries, fromView(v))
		}
	case "ack":
		err = s.Ack(context.Background(), s.held[req.Handle])
	case "changeInvisible":
		err = s.ChangeInvisibleDuration(s.held[req.Handle], invisible)
	case "close":
		err = s.GracefulStop()
	default:
		err = errUnknownOp
	}
	return reply, err
}

type push struct{ rmq.PushConsumer }

func openPush(req driver.Request) (lines.Client, error) {
	var mu sync.Mutex
	seen := map[string]int{}
	c, err := rmq.NewPushConsumer(configOf(req.Config), rmq.WithPushSubscriptionExpressions(subscription(req.Config)),
		rmq.WithPushMessageListener(&rmq.FuncMessageListener{Consume: func(v *rmq.MessageView) rmq.ConsumerResult {
			deliver(req.ID, v)
			failures, _ := strconv.Atoi(v.GetProperties()[driver.Failures]) // none if absent
			mu.Lock()
			defer mu.Unlock()
			if seen[v.GetMessageId()]++; seen[v.GetMessageId()] <= failures {
				return rmq.FAILURE
			}
			return rmq.SUCCESS
		}}))
	if err != nil {
		return nil, err
	}
	return push{c}, start(c, req.Config)
}

func (p push) Serve(req driver.Request) (driver.Reply, error) {
	if req.Op != "close" {
		return driver.Reply{}, errUnknownOp
	}
	return driver.Reply{}, p.GracefulStop()
}
