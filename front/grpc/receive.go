package grpcfront

import (
	"encoding/binary"
	"errors"
	"strings"
	"time"

	v2 "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/popping"
	"github.com/keelmq/keelmq/internal/relay"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/raftlog"
	"github.com/keelmq/keelmq/remoting"
)

const (
	// answerTime is how long before its deadline a receive stops waiting.
	answerTime = 500 * time.Millisecond
	// maxLeaders bounds how many leaders one receive is given to.
	maxLeaders = 3

	// The fields of a receive's command. The relay keeps no body for one that may be held.
	requestField, holdField, patienceField, clientField, languageField = "request", "hold", "patience", "client", "language"
)

var (
	errNoMessage   = refuse(v2.Code_MESSAGE_NOT_FOUND, "no new message")
	errInterrupted = message.LeaderLost.Errorf(message.Failed, "the leader has changed")
)

// receive waits on one leader after another, so that a consumer does not notice a change.
func (c *call) receive(body []byte) error {
	request, err := decode[v2.ReceiveMessageRequest](body)
	if err != nil {
		return err
	}
	until := time.Now().Add(usualHold)
	if request.LongPollingTimeout != nil {
		until = time.Now().Add(request.LongPollingTimeout.AsDuration())
	}
	deadline, limited := c.ctx.Deadline()
	if limited && deadline.Add(-answerTime).Before(until) {
		until = deadline.Add(-answerTime)
	}
	for range maxLeaders {
		var patience int64
		if limited {
			patience = max(time.Until(deadline).Milliseconds(), 1)
		}
		err = c.receiveOnce(request, c.command(codeReceive, nil, remoting.Text(requestField, string(body)),
			remoting.Number(holdField, max(time.Until(until).Milliseconds(), 0)), remoting.Text(clientField, c.header("x-mq-client-id")),
			remoting.Number(patienceField, patience), remoting.Text(languageField, string(c.language()))))
		if !message.IsRefusal(err) || message.KindOf(err) != message.Failed {
			break
		}
	}
	if message.IsRefusal(err) && isTransient(err) && c.conn.front.isStopping() { // its next call goes to another node
		return errNoMessage
	}
	return err
}

func (c *call) receiveOnce(request *v2.ReceiveMessageRequest, command *remoting.Command) error {
	reply := c.pass(command)
	deliveries, err := decodeDeliveries(reply.Body)
	if err == nil {
		err = errorIn(reply)
	}
	if err == nil {
		err = c.writeDeliveries(request, deliveries)
	}
	c.conn.taken(reply)
	// A client repeats its attempt ID to get these messages, and may have them again before they could be given back.
	if err != nil && request.GetAttemptId() == "" {
		c.giveBack(request, deliveries)
	}
	return err
}

func (c *call) writeDeliveries(request *v2.ReceiveMessageRequest, deliveries []popping.Delivery) error {
	err := c.write(&v2.ReceiveMessageResponse{Content: &v2.ReceiveMessageResponse_Status{Status: ok}})
	namespace, client := request.MessageQueue.GetTopic().GetResourceNamespace(), c.language()
	for i := 0; i < len(deliveries) && err == nil; i++ {
		d := &deliveries[i]
		err = c.writeMessage(&d.Record, namespace, client, func(m *v2.Message) proto.Message {
			system := m.SystemProperties
			system.ReceiptHandle, system.DeliveryAttempt, system.InvisibleDuration = new(d.Handle.String()), &d.Attempt, durationpb.New(d.Invisible)
			return &v2.ReceiveMessageResponse{Content: &v2.ReceiveMessageResponse_Message{Message: m}}
		})
	}
	if err != nil {
		return err
	}
	return c.write(&v2.ReceiveMessageResponse{Content: &v2.ReceiveMessageResponse_DeliveryTimestamp{DeliveryTimestamp: timestamppb.Now()}})
}

// giveBack returns the messages of a call that its client has given up, so that others get them at once.
func (c *call) giveBack(request *v2.ReceiveMessageRequest, deliveries []popping.Delivery) {
	var outcomes []<-chan *remoting.Command
	for i := range deliveries {
		outcomes = append(outcomes, c.conn.pass(c.command(codeChangeInvisible, encode(&v2.ChangeInvisibleDurationRequest{
			Group: request.Group, Topic: request.MessageQueue.GetTopic(), ReceiptHandle: deliveries[i].Handle.String(), Suspend: new(true),
		}))))
	}
	for _, outcome := range outcomes {
		c.conn.taken(c.conn.await(outcome)) // after a failure, the message returns when its time is up
	}
}

func (s *session) receive(who access.Principal, command *remoting.Command, responder relay.Responder) error {
	fields := command.Reader()
	request, err := decode[v2.ReceiveMessageRequest]([]byte(command.Fields.Get(requestField)))
	if err != nil {
		return err
	}
	topic := request.MessageQueue.GetTopic()
	wanted := popping.Request{
		Group: request.Group.GetName(), Topic: topic.GetName(), Namespace: topic.GetResourceNamespace(), Queue: popping.AllQueues,
		Subscription: subscriptionOf(topic.GetName(), request.FilterExpression), MaxCount: request.BatchSize,
		Invisible: request.InvisibleDuration.AsDuration(), Hold: time.Duration(fields.Int64Or(holdField, 0)) * time.Millisecond,
		Patience:    time.Duration(fields.Int64Or(patienceField, 0)) * time.Millisecond,
		WithRetries: true, OrderedByTopic: true,
		ClientID: strings.Clone(command.Fields.Get(clientField)), AttemptID: request.GetAttemptId(), Renew: request.AutoRenew,
		// Go's push consumer goes on with its batch while a failed message waits for its retry.
		OnePerMessageGroup: request.AutoRenew && language(command.Fields.Get(languageField)) == golang,
	}
	return s.spawn(command, func() {
		delivered := false
		err := s.consumer.Receive(s.ctx, who, wanted, func(deliveries []popping.Delivery) {
			delivered = true
			responder.Reply(remoting.OK().WithBody(encodeDeliveries(deliveries)))
		})
		switch {
		case delivered:
			return
		case errors.Is(err, raftlog.ErrNotProposed), err == nil && s.ctx.Err() != nil: // a bounce would wait its whole time again
			err = errInterrupted
		case err == nil:
			err = errNoMessage
		}
		relay.Respond(responder, nil, withPopCode(err))
	})
}

// deliveryHeader precedes each record in the reply to a receive's command.
type deliveryHeader struct {
	Handle    popping.Handle
	Attempt   int32
	Invisible time.Duration
}

var deliveryHeaderSize = binary.Size(deliveryHeader{})

func encodeDeliveries(deliveries []popping.Delivery) []byte {
	size := 0
	for i := range deliveries {
		size += deliveryHeaderSize + deliveries[i].Record.Size()
	}
	body := make([]byte, 0, size)
	for i := range deliveries {
		d := &deliveries[i]
		body, _ = binary.Append(body, binary.BigEndian, &deliveryHeader{d.Handle, d.Attempt, d.Invisible}) // its size is fixed
		body = d.Record.Append(body)
	}
	return body
}

func decodeDeliveries(body []byte) (deliveries []popping.Delivery, err error) {
	for len(body) > 0 {
		var h deliveryHeader
		if _, err := binary.Decode(body, binary.BigEndian, &h); err != nil {
			return nil, err
		}
		d := popping.Delivery{Handle: h.Handle, Attempt: h.Attempt, Invisible: h.Invisible}
		if body, err = d.Record.Decode(body[deliveryHeaderSize:]); err != nil {
			return nil, err
		}
		deliveries = append(deliveries, d)
	}
	return deliveries, nil
}
