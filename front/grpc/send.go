package grpcfront

import (
	"cmp"
	"iter"
	"slices"

	v2 "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/producing"
	"github.com/keelmq/keelmq/front/convert"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/relay"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

const (
	// maxBatch bounds the messages of one send.
	maxBatch = 1024
	// largeRequest is above what a send may bring without a slot for large commands.
	largeRequest = 64 << 10
	// halfField, in the reply to a transaction's send, is its topic.
	halfField = "half"
)

var errBatchSize = refuse(v2.Code_BAD_REQUEST, "a send has 1 to %d messages", maxBatch)

func (c *call) send(request []byte) error {
	reply := c.pass(c.command(codeSend, request))
	defer c.conn.taken(reply)
	if err := errorIn(reply); err != nil {
		return err
	}
	if topic := reply.Fields.Get(halfField); topic != "" {
		c.noteTransaction(topic)
	}
	return c.writeEncoded(reply.Body)
}

// sendFailed has one entry, which stands for all: a send is stored whole or not at all.
func sendFailed(_ []byte, status *v2.Status) proto.Message {
	if status.Code == v2.Code_PAYLOAD_TOO_LARGE {
		status.Code = v2.Code_MESSAGE_BODY_TOO_LARGE
	}
	return &v2.SendMessageResponse{Status: status, Entries: []*v2.SendResultEntry{{Status: status}}}
}

func (s *session) send(who access.Principal, command *remoting.Command, responder relay.Responder) error {
	if len(command.Body) > largeRequest {
		s.front.requests.LargeCommands.Acquire()
		defer s.front.requests.LargeCommands.Release()
		if err := checkFieldCount(command.Body); err != nil {
			return err
		}
	}
	request, err := decode[v2.SendMessageRequest](command.Body)
	if err != nil {
		return err
	}
	messages := request.Messages
	if len(messages) == 0 || len(messages) > maxBatch {
		return errBatchSize
	}
	if err := who.MaySend(messages[0].Topic.GetName()); err != nil { // before a refusal tells anything of the topic
		return err
	}
	send, err := s.sendOf(messages)
	if err != nil {
		return err
	}
	r := &sendResponder{session: s, responder: responder, entries: make([]*v2.SendResultEntry, len(messages))}
	for i, m := range messages {
		r.entries[i] = &v2.SendResultEntry{Status: ok, MessageId: m.SystemProperties.MessageId}
	}
	err = s.subjects.Producing.Send(who, s.conn, &send, r)
	if err != nil {
		return s.withOwnCode(err, messages[0], &send.Record)
	}
	return nil
}

// checkFieldCount refuses a large send whose decoding would take many times its size: two
// bytes can stand for a whole message, a key or a property.
func checkFieldCount(request []byte) error {
	const messageField, propertiesField, mostFields = 1, 3, 64 << 10
	messages, fields := 0, 0
	for number, m := range fieldsOf(request) {
		if number != messageField {
			continue
		}
		messages++
		for number, value := range fieldsOf(m) {
			fields++
			if number == propertiesField {
				for range fieldsOf(value) {
					fields++
				}
			}
		}
	}
	switch {
	case messages > maxBatch:
		return errBatchSize
	case fields > mostFields:
		return refuse(v2.Code_MESSAGE_PROPERTIES_TOO_LARGE, "a send has at most %d keys, properties and other fields", mostFields)
	}
	return nil
}

// fieldsOf yields the fields of an encoded message that have a length, as far as it is well formed.
func fieldsOf(data []byte) iter.Seq2[protowire.Number, []byte] {
	return func(yield func(protowire.Number, []byte) bool) {
		for {
			number, kind, size := protowire.ConsumeField(data)
			if size < 0 {
				return
			}
			if kind == protowire.BytesType {
				_, _, tagSize := protowire.ConsumeTag(data)
				value, _ := protowire.ConsumeBytes(data[tagSize:])
				if !yield(number, value) {
					return
				}
			}
			data = data[size:]
		}
	}
}

// sendOf returns the send of a message, or of a batch. A batch goes to one queue, so its
// messages must agree in all that chooses one.
func (s *session) sendOf(messages []*v2.Message) (send producing.Send, err error) {
	first := messages[0]
	send = producing.UsualSend(first.Topic.GetResourceNamespace())
	if send.Record, err = s.recordOf(first); err != nil || len(messages) == 1 {
		return send, err
	}
	shared, sysFlag := first.SystemProperties, send.Record.SysFlag
	var body []byte
	for _, m := range messages {
		record, err := s.recordOf(m)
		if err != nil {
			return send, err
		}
		system := m.SystemProperties
		if !proto.Equal(m.Topic, first.Topic) || system.GetMessageGroup() != shared.GetMessageGroup() ||
			system.GetPriority() != shared.GetPriority() || record.SysFlag != sysFlag {
			return send, refuse(v2.Code_BAD_REQUEST, "the messages of one send must have the same topic, message group, priority and encoding")
		}
		body = (&message.BatchItem{Body: record.Body, Properties: record.Properties}).Append(body)
		if int64(len(body)) > s.front.opts.MaxMessageSize {
			return send, refuse(v2.Code_MESSAGE_BODY_TOO_LARGE, "the messages of one send have at most %d bytes together", s.front.opts.MaxMessageSize)
		}
	}
	var choosers message.PropertiesBuilder
	for name, value := range send.Record.Properties.All() {
		if name == message.PropertyMessageGroup || name == message.PropertyPriority {
			choosers.Add(name, value)
		}
	}
	send.Batch, send.Record.Body, send.Record.Properties = true, body, choosers.Properties()
	return send, nil
}

func (s *session) recordOf(m *v2.Message) (record message.Record, err error) {
	record = message.Record{Topic: m.Topic.GetName(), QueueID: -1, BornHost: s.caller.Addr()}
	if record.Properties, err = storedProperties(m); err != nil {
		return record, err
	}
	if len(record.Properties) > message.MaxPropertiesSize { // a batch could not even carry them
		return record, refuse(v2.Code_MESSAGE_PROPERTIES_TOO_LARGE, "the properties have %d bytes, which is too many", len(record.Properties))
	}
	if err := s.checkType(record.Topic, m.SystemProperties); err != nil {
		return record, err
	}
	if born := m.SystemProperties.BornTimestamp; born != nil {
		record.BornTime = born.AsTime().UnixMilli()
	} else {
		record.BornTime = s.front.group.Now().UnixMilli()
	}
	record.Body, record.SysFlag, err = storedBody(m, s.front.opts.MaxMessageSize)
	return record, err
}

// checkType holds a message to the types that its topic's route lists. Remoting has no types.
func (s *session) checkType(topic string, system *v2.SystemProperties) error {
	declared, actual := system.MessageType, typeOf(system)
	if declared == v2.MessageType_LITE || system.GetLiteTopic() != "" {
		return errLite
	}
	settings, _ := s.subjects.Topics.Get(topic) // one that the send creates takes any type
	accepted := acceptedTypes(settings)
	switch {
	case declared > v2.MessageType_NORMAL && declared != actual:
		return refuse(v2.Code_MESSAGE_PROPERTY_CONFLICT_WITH_TYPE, "the message is marked as %v, but its fields make it %v", declared, actual)
	case !slices.Contains(accepted, actual):
		return refuse(v2.Code_MESSAGE_PROPERTY_CONFLICT_WITH_TYPE, "the message is of type %v, and topic %.140q takes %v: see its attribute message.type", actual, topic, accepted)
	}
	return nil
}

// withOwnCode gives the broker's refusal of a send the code that the protocol has for its cause.
func (s *session) withOwnCode(err error, m *v2.Message, record *message.Record) error {
	switch kind := message.KindOf(err); {
	case kind == message.Invalid && s.subjects.Topics.CheckUserTopic(record.Topic) != nil:
		return refuse(v2.Code_ILLEGAL_TOPIC, "%v", err)
	case kind != message.Illegal:
	case len(record.Body) == 0:
		return refuse(v2.Code_MESSAGE_BODY_EMPTY, "%v", err)
	case int64(len(record.Body)) > s.front.opts.MaxMessageSize:
		return refuse(v2.Code_MESSAGE_BODY_TOO_LARGE, "%v", err)
	case m.SystemProperties.DeliveryTimestamp != nil:
		if _, fault := s.subjects.Timers.PlanOf(record.Properties); fault != nil {
			return refuse(v2.Code_ILLEGAL_DELIVERY_TIME, "%v", fault)
		}
	}
	return err
}

// sendResponder answers a send once it is committed.
type sendResponder struct {
	producing.InFlight
	session   *session
	responder relay.Responder
	entries   []*v2.SendResultEntry
}

// Sent implements producing.Sender.
func (r *sendResponder) Sent(receipt producing.Receipt, err error) {
	if err != nil {
		relay.Respond(r.responder, nil, err)
		return
	}
	for i, entry := range r.entries {
		entry.Offset = receipt.Results[i].Offset
	}
	var fields []remoting.Field
	if first, position := r.entries[0], receipt.Results[0].Position; receipt.Plan.Half {
		first.TransactionId, fields = r.session.transactionID(position), append(fields, remoting.Text(halfField, receipt.Topic))
	} else if receipt.Plan.Recallable {
		first.RecallHandle = convert.RecallHandle(r.session.front.opts.BrokerName, receipt.Topic, fsm.Handle{Due: receipt.Plan.Due, Position: position}, receipt.ID)
	}
	r.responder.Reply(replyWith(&v2.SendMessageResponse{Status: ok, Entries: r.entries}, fields...))
}

func (s *session) recall(who access.Principal, command *remoting.Command) ([]byte, error) {
	request, err := decode[v2.RecallMessageRequest](command.Body)
	if err != nil {
		return nil, err
	}
	topic := request.Topic.GetName()
	if err := who.MaySend(topic); err != nil {
		return nil, err
	}
	handle, malformed := convert.ParseRecallHandle(s.front.opts.BrokerName, topic, request.RecallHandle)
	if err := cmp.Or(s.subjects.Namespaces.Check(who, request.Topic.GetResourceNamespace(), "", topic), malformed); err != nil {
		return nil, err
	}
	id, err := s.subjects.Timers.Recall(who, topic, handle)
	return encode(&v2.RecallMessageResponse{Status: ok, MessageId: id}), err
}
