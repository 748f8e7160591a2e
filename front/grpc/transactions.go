package grpcfront

import (
	"slices"
	"sync"

	v2 "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
	"google.golang.org/protobuf/proto"

	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/transactions"
	"github.com/keelmq/keelmq/internal/relay"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// maxQueuedChecks bounds the bytes of the check-backs that wait for one stream.
const maxQueuedChecks = 8 << 20

// producerGroup returns the group of a topic's producers, since the protocol has none. With its prefix,
// no remoting producer that is named after its topic is asked about another program's transactions.
func producerGroup(topic string) string { return "%GRPC%" + topic }

// transactionID is the offset message ID of the half message, so that it works on every node.
func (s *session) transactionID(position int64) string {
	return string(message.AppendMessageID(nil, s.caller.Host(), position))
}

var decisions = map[v2.TransactionResolution]transactions.Decision{
	v2.TransactionResolution_COMMIT: transactions.Commit, v2.TransactionResolution_ROLLBACK: transactions.RollBack,
}

func (s *session) endTransaction(who access.Principal, command *remoting.Command, responder relay.Responder) error {
	request, err := decode[v2.EndTransactionRequest](command.Body)
	if err != nil {
		return err
	}
	topic := request.Topic.GetName()
	if err := who.MaySend(topic); err != nil {
		return err
	}
	if err := s.subjects.Namespaces.Check(who, request.Topic.GetResourceNamespace(), "", topic); err != nil {
		return err
	}
	_, position, err := message.ParseMessageID(request.TransactionId)
	if err != nil {
		return refuse(v2.Code_INVALID_TRANSACTION_ID, "the transaction ID %.60q is not one that this broker gave", request.TransactionId)
	}
	s.front.requests.LargeCommands.Acquire()
	defer s.front.requests.LargeCommands.Release()
	return s.subjects.Transactions.End(who, producerGroup(topic), position, decisions[request.Resolution], func(err error) {
		relay.Respond(responder, replyWith(&v2.EndTransactionResponse{Status: ok}), err)
	})
}

// CheckTransaction implements transactions.Producer.
func (s *session) CheckTransaction(half *message.Record, position int64) error {
	id := remoting.Text(transactionField, s.transactionID(position))
	return s.caller.Notify(remoting.NewCommand(codeCheckBack, id).WithBody(half.Append(nil)))
}

var _ transactions.Producer = (*session)(nil)

const transactionField = "transaction"

// Notify implements relay.Terminal for a check-back, which is the leader's only request. One
// that is dropped here is a missing answer.
func (c *connection) Notify(check *remoting.Command) error {
	var half message.Record
	if _, err := half.Decode(check.Body); err != nil {
		return err
	}
	for _, p := range c.presences.all() {
		// The leader knows only the account of the connection's latest call.
		who, err := c.front.core.Rights.Lookup(p.token)
		if err == nil && p.stream != nil && slices.Contains(p.beat.ProducerGroups, producerGroup(half.Topic)) && who.MaySend(half.Topic) == nil {
			p.stream.checks.add(check.Clone())
			return nil
		}
	}
	return message.Errorf(message.Offline, "the connection has no stream of a producer of topic %s", half.Topic)
}

// checkQueue is the check-backs that wait for one stream. They count as unwritten replies.
type checkQueue struct {
	outbox *outbox
	filled chan struct{}

	mu     sync.Mutex
	checks []*remoting.Command
	bytes  int
	closed bool
}

func (q *checkQueue) add(check *remoting.Command) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.closed && q.bytes < maxQueuedChecks {
		q.checks, q.bytes = append(q.checks, check), q.bytes+check.Size()
		q.outbox.charge(check.Size())
		wake(q.filled)
	}
}

// next returns nil if there is none.
func (q *checkQueue) next() *remoting.Command {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.checks) == 0 {
		q.checks = nil
		return nil
	}
	check := q.checks[0]
	q.checks[0], q.checks, q.bytes = nil, q.checks[1:], q.bytes-check.Size()
	q.outbox.release(check.Size())
	return check
}

func (q *checkQueue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.outbox.release(q.bytes)
	q.checks, q.bytes, q.closed = nil, 0, true
}

func (t *telemetry) writeChecks() error {
	for check := t.checks.next(); check != nil; check = t.checks.next() {
		var half message.Record
		_, _ = half.Decode(check.Body) // Notify has checked it
		err := t.writeMessage(&half, t.header("x-mq-namespace"), t.language(), func(m *v2.Message) proto.Message {
			return &v2.TelemetryCommand{Status: ok, Command: &v2.TelemetryCommand_RecoverOrphanedTransactionCommand{
				RecoverOrphanedTransactionCommand: &v2.RecoverOrphanedTransactionCommand{Message: m, TransactionId: check.Fields.Get(transactionField)},
			}}
		})
		if err != nil {
			return err
		}
	}
	return nil
}
