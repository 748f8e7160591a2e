package client

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// Decision is the fate of a transactional message.
type Decision int32

// The decisions.
const (
	// Undecided leaves the message hidden. The broker will ask again.
	Undecided Decision = 0
	// Commit releases the message to consumers.
	Commit Decision = message.SysCommit
	// Rollback discards the message.
	Rollback Decision = message.SysRollback
)

// maxChecks bounds the check-backs that run at once. The broker repeats those beyond it.
const maxChecks = 64

// Transact stores m hidden, runs local, and then releases m if local returned
// nil, or discards it and returns local's error.
//
// If local panics, or returns an error that matches [ErrOutcomeUnknown] because
// it cannot tell whether it committed, the check function of [WithTransactions]
// decides later. So it does if the decision does not reach the broker; after a
// successful local, that error matches ErrOutcomeUnknown.
func (p *Producer) Transact(ctx context.Context, m Message, local func(ctx context.Context, half Receipt) error) (Receipt, error) {
	switch {
	case p.checkBack == nil:
		return Receipt{}, invalid("Transact needs a producer made with WithTransactions")
	case m.delays() > 0:
		return Receipt{}, invalid("a transactional message cannot be delayed")
	}
	half, err := p.sendWith(ctx, &m, envelope{
		sysFlag:    message.SysPrepared,
		properties: message.Properties("").With(message.PropertyTransaction, "true").With(propertyProducerGroup, p.group),
	})
	if err != nil {
		return half, err
	}
	_, position, err := message.ParseMessageID(half.OffsetID)
	if err != nil {
		return half, err
	}
	decision, localErr := Commit, local(ctx, half)
	if errors.Is(localErr, ErrOutcomeUnknown) {
		return half, localErr
	} else if localErr != nil {
		decision = Rollback
	}
	// The decision stands even if local used up ctx.
	_, err = p.session.call(context.WithoutCancel(ctx), half.Queue.BrokerName, p.endRequest(half, position, decision, false))
	if localErr == nil && err != nil {
		return half, fmt.Errorf("%w: the local transaction succeeded, but the broker did not confirm the commit: %w", ErrOutcomeUnknown, err)
	}
	return half, localErr
}

func (p *Producer) endRequest(half Receipt, position int64, decision Decision, fromCheck bool) *remoting.Command {
	return remoting.NewCommand(remoting.EndTransaction, remoting.EndTransactionHeader{
		Group: p.group, Position: position, Decision: int32(decision), Topic: half.Queue.Topic, ID: half.ID, Offset: half.Offset, FromCheck: fromCheck,
	}.Fields()...)
}

// offerChecks connects to every broker group, so that a producer which has sent
// nothing yet can settle what an earlier process left undecided.
func (p *Producer) offerChecks(ctx context.Context) error {
	connect := func(ctx context.Context) error {
		brokers, err := p.client.names.cluster(ctx)
		for _, broker := range brokers {
			p.session.link(broker.Name)
		}
		return err
	}
	p.session.tasks.start(func() {
		for sleep(p.session.tasks.ctx, p.client.refresh) {
			_ = connect(p.session.tasks.ctx) // only new groups are missed, until the next round
		}
	})
	return connect(ctx)
}

func (p *Producer) serveCheck(conn *remoting.Conn, request *remoting.Command) {
	var record message.Record
	_, err := record.Decode(request.Body)
	check, malformed := remoting.DecodeCheckTransaction(request)
	if err := errors.Join(err, malformed); err != nil {
		p.client.onError(fmt.Errorf("transaction check: %w", err))
		return
	}
	if p.checkBack == nil || !p.checks.TryAcquire(1) {
		return
	}
	p.session.tasks.start(func() {
		defer p.checks.Release(1)
		var half Delivery
		half.fill(&record, check.BrokerName)
		half.expand()
		decision := Undecided
		err := safely(func() error {
			decision = p.checkBack(p.session.tasks.ctx, &half)
			return nil
		})
		if err != nil {
			p.client.onError(fmt.Errorf("transaction check of message %s: %w", half.ID, err))
		}
		// If this is lost the broker asks again.
		end := p.endRequest(Receipt{ID: half.ID, Queue: half.Queue, Offset: check.Offset}, check.Position, decision, true)
		_ = conn.Notify(p.client.signer.Sign(end))
	})
}

// PanicError is a panic in a handler or a check function, as [WithErrorHandler] reports it.
type PanicError struct {
	Value any
	Stack []byte
}

func (e *PanicError) Error() string { return fmt.Sprintf("panic: %v\n%s", e.Value, e.Stack) }

func safely(f func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = &PanicError{Value: value, Stack: debug.Stack()}
		}
	}()
	return f()
}
