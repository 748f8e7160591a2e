package remotingfront

import (
	"sync"

	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/producing"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/relay"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// decodeSend reads a send, or a reply to a request message.
func (s *session) decodeSend(request *remoting.Command) (producing.Send, error) {
	h, err := remoting.DecodeSend(request)
	if !h.HasRetryLimit {
		h.RetryLimit = -1
	}
	return producing.Send{
		Record: message.Record{
			Topic: h.Topic, QueueID: h.Queue, SysFlag: h.SysFlag, Flag: h.Flag, ReconsumeTimes: h.Reconsumed,
			BornTime: h.BornTime, BornHost: s.caller.Addr(), Properties: h.Properties, Body: request.Body,
		},
		Batch: h.Batch, Group: h.Group, Namespace: request.Fields.Get(namespaceField), Template: h.Template, TemplateQueues: h.TemplateQueues,
		RetryLimit: h.RetryLimit, Producer: h.Producer, Sequence: h.Sequence, Age: h.Age,
	}, err
}

func (s *session) send(who access.Principal, request *remoting.Command, responder relay.Responder) error {
	send, err := s.decodeSend(request)
	if err != nil {
		return rightsFirst(who.MaySend(send.Record.Topic), err)
	}
	return s.subjects.Producing.Send(who, s.conn, &send, &sendResponder{session: s, responder: responder})
}

// sendResponder answers a send once it is committed.
type sendResponder struct {
	producing.InFlight
	session   *session
	responder relay.Responder
}

// Sent implements producing.Sender.
func (r *sendResponder) Sent(receipt producing.Receipt, err error) {
	if err != nil {
		relay.Respond(r.responder, nil, err)
		return
	}
	header, reply := r.session.sentHeader(&receipt), sentReplies.Get().(*remoting.Command)
	reply.Fields = header.AppendFields(reply.Fields[:0])
	r.responder.Reply(reply)
	clear(reply.Fields) // a transaction's ID points into a connection's buffer
	sentReplies.Put(reply)
}

var sentReplies = sync.Pool{New: func() any { return remoting.OK() }}

func (s *session) sentHeader(receipt *producing.Receipt) remoting.SentHeader {
	ids, host, first := make([]byte, 0, 64), s.caller.Host(), receipt.Results[0]
	for _, result := range receipt.Results {
		ids = append(message.AppendMessageID(ids, host, result.Position), ',')
	}
	h := remoting.SentHeader{IDs: string(ids[:len(ids)-1]), Queue: receipt.Queue, Offset: first.Offset, Region: producing.Region}
	if receipt.Plan.Half {
		h.Half, h.TransactionID = true, receipt.ID
	} else if receipt.Plan.Recallable {
		h.RecallHandle = s.front.recallHandle(receipt.Topic, fsm.Handle{Due: receipt.Plan.Due, Position: first.Position}, receipt.ID)
	}
	return h
}
