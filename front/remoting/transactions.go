package remotingfront

import (
	"cmp"

	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/transactions"
	"github.com/keelmq/keelmq/internal/relay"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

func (s *session) endTransaction(who access.Principal, request *remoting.Command, responder relay.Responder) error {
	h, err := remoting.DecodeEndTransaction(request)
	if err != nil {
		return err
	}
	return s.subjects.Transactions.End(who, h.Group, h.Position, transactions.Decision(h.Decision), func(err error) { relay.Respond(responder, nil, err) })
}

// CheckTransaction implements transactions.Producer.
func (s *session) CheckTransaction(half *message.Record, position int64) error {
	half.StoreHost = s.caller.Host()
	offsetID := string(message.AppendMessageID(nil, half.StoreHost, position))
	h := remoting.CheckTransactionHeader{
		Position: position, ID: cmp.Or(half.Properties.Get(message.PropertyUniqueKey), offsetID), OffsetID: offsetID,
		Topic: half.Topic, BrokerName: s.front.opts.BrokerName,
	}
	return s.caller.Notify(remoting.NewCommand(remoting.CheckTransaction, h.Fields()...).WithBody(half.Append(nil)))
}

var _ transactions.Producer = (*session)(nil)
