package main

import (
	"context"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"

	"github.com/keelmq/keelmq/test/driver"
	"github.com/keelmq/keelmq/test/driver/lines"
)

// transactor is a transactional driver.App.
type transactor struct {
	rocketmq.TransactionProducer
	opened driver.Request
}

func openTransactor(req driver.Request, opts []producer.Option) (_ lines.Client, err error) {
	t := &transactor{opened: req}
	if t.TransactionProducer, err = rocketmq.NewTransactionProducer(t, opts...); err != nil {
		return nil, err
	}
	return t, t.Start()
}

func (t *transactor) Serve(req driver.Request) (reply driver.Reply, err error) {
	switch req.Op {
	case "send":
		var result *primitive.TransactionSendResult
		if result, err = t.SendMessageInTransaction(context.Background(), toMessage(req.Messages[0])); err == nil {
			reply.Receipt, err = receipt(result.SendResult, nil)
		}
	case "close":
		err = t.Shutdown()
	default:
		err = errUnknownOp
	}
	return reply, err
}

func (t *transactor) ExecuteLocalTransaction(m *primitive.Message) primitive.LocalTransactionState {
	return decision(m.GetProperty(driver.Decision))
}

func (t *transactor) CheckLocalTransaction(m *primitive.MessageExt) primitive.LocalTransactionState {
	report(t.opened, m)
	return decision(m.GetProperty(driver.CheckedDecision))
}

func decision(name string) primitive.LocalTransactionState {
	switch name {
	case "commit":
		return primitive.CommitMessageState
	case "rollback":
		return primitive.RollbackMessageState
	}
	return undecided
}
