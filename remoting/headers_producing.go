package remoting

import (
	"slices"
	"strconv"
	"time"

	"github.com/keelmq/keelmq/message"
)

// Headers of the requests that store messages, and of their replies. Each type's Fields
// method encodes it, and its Decode function reads it from a command.

// sendKeys is the keys of a send's header, which the newer codes shorten.
type sendKeys struct {
	group, topic, template, templateQueues, queue, sysFlag, bornTime, flag string
	properties, reconsumed, unitMode, retryLimit, batch, brokerName        string
}

var (
	longSendKeys = sendKeys{
		"producerGroup", "topic", "defaultTopic", "defaultTopicQueueNums", "queueId", "sysFlag", "bornTimestamp", "flag",
		"properties", "reconsumeTimes", "unitMode", "maxReconsumeTimes", "batch", "bname",
	}
	shortSendKeys = sendKeys{"a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l", "m", "n"}
)

func sendKeysOf(code Code) *sendKeys {
	if code == SendMessage || code == SendReplyMessage || code == PushReplyMessage {
		return &longSendKeys
	}
	return &shortSendKeys
}

// SendHeader is the header of the sends, single or batch, and of replies to request messages.
type SendHeader struct {
	Group, Topic string
	// Template and TemplateQueues are for a topic that the send creates.
	Template       string
	TemplateQueues int32
	// Queue is negative to let the broker choose.
	Queue, SysFlag, Flag int32
	BornTime             int64
	Properties           message.Properties
	Reconsumed           int32
	// RetryLimit, if HasRetryLimit, overrides that of the group whose retry this is.
	RetryLimit    int32
	HasRetryLimit bool
	Batch         bool
	// BrokerName is only encoded.
	BrokerName string
	// Producer and Sequence are keelmq's own, and let it store a repeated send once.
	Producer string
	Sequence int64
	// Age is only decoded: see AsRepeat.
	Age time.Duration
}

const sendAgeKey = "repeatAge"

// AsRepeat returns a numbered send that also says that an attempt made age ago may have stored it.
func AsRepeat(send *Command, age time.Duration) *Command {
	return NewCommand(send.Code, append(slices.Clip(send.Fields), Number(sendAgeKey, max(age.Milliseconds(), 1)))...).WithBody(send.Body)
}

// Command returns a request with this header.
func (h *SendHeader) Command(code Code) *Command {
	return NewCommand(code, h.AppendFields(make(Fields, 0, 16), code)...)
}

// AppendFields encodes the header for a request code.
func (h *SendHeader) AppendFields(fields Fields, code Code) Fields {
	k := sendKeysOf(code)
	fields = append(fields,
		Text(k.group, h.Group), Text(k.topic, h.Topic), Text(k.template, h.Template), Number(k.templateQueues, h.TemplateQueues),
		Number(k.queue, h.Queue), Number(k.sysFlag, h.SysFlag), Number(k.bornTime, h.BornTime), Number(k.flag, h.Flag),
		Text(k.properties, string(h.Properties)), Number(k.reconsumed, h.Reconsumed), Text(k.unitMode, "false"),
		Text(k.batch, strconv.FormatBool(h.Batch || code == SendBatchMessage)))
	if h.HasRetryLimit {
		fields = append(fields, Number(k.retryLimit, h.RetryLimit))
	}
	if h.BrokerName != "" {
		fields = append(fields, Text(k.brokerName, h.BrokerName))
	}
	if h.Producer != "" {
		fields = append(fields, Text("producerId", h.Producer), Number("sequence", h.Sequence))
	}
	return fields
}

// DecodeSend reads a SendHeader. With an error, it still returns what could be read.
func DecodeSend(c *Command) (SendHeader, error) {
	k, r := sendKeysOf(c.Code), c.Reader()
	h := SendHeader{
		SysFlag: r.Int32(k.sysFlag), Topic: r.Text(k.topic), Queue: r.Int32(k.queue), BornTime: r.Int64(k.bornTime), Flag: r.Int32(k.flag),
		Reconsumed: r.Int32Or(k.reconsumed, 0), Properties: message.Properties(c.Fields.Get(k.properties)),
		Group: c.Fields.Get(k.group), Template: c.Fields.Get(k.template), TemplateQueues: r.Int32Or(k.templateQueues, 4),
		Batch: c.Code == SendBatchMessage || c.Fields.Get(k.batch) == "true", Producer: c.Fields.Get("producerId"),
	}
	if message.IsRetryTopic(h.Topic) {
		h.RetryLimit = r.Int32Or(k.retryLimit, -1)
		h.HasRetryLimit = h.RetryLimit >= 0
	}
	if h.Producer != "" {
		h.Sequence = r.Int64("sequence")
		h.Age = time.Duration(r.Int32Or(sendAgeKey, 0)) * time.Millisecond
	}
	return h, r.Err
}

// SendNames returns a send's group and topic, without decoding the rest.
func SendNames(c *Command) (group, topic string) {
	k := sendKeysOf(c.Code)
	return c.Fields.Get(k.group), c.Fields.Get(k.topic)
}

// IsHalfSend reports whether a send's header marks a transaction's half message.
func IsHalfSend(c *Command) bool {
	sysFlag, _ := strconv.Atoi(c.Fields.Get(sendKeysOf(c.Code).sysFlag))
	return sysFlag&message.SysPrepared != 0
}

// SendBatchKey returns the key of the field that marks a batch.
func SendBatchKey(code Code) string { return sendKeysOf(code).batch }

// SentHeader is the header of the reply to a send.
type SentHeader struct {
	// IDs is the offset ID of each message, with commas between them.
	IDs    string
	Queue  int32
	Offset int64
	// Region, if set, lets clients trace the send. It is only encoded.
	Region string
	// Half marks the reply to a half message, which has a TransactionID.
	Half                        bool
	TransactionID, RecallHandle string
}

// Fields encodes the header.
func (h *SentHeader) Fields() Fields { return h.AppendFields(make(Fields, 0, 5)) }

// AppendFields is Fields for a caller that has the room.
func (h *SentHeader) AppendFields(fields Fields) Fields {
	fields = append(fields, Text("msgId", h.IDs), Number("queueId", h.Queue), Number("queueOffset", h.Offset))
	if h.Region != "" {
		fields = append(fields, Text(message.PropertyRegion, h.Region), Text(message.PropertyTraceOn, "true"))
	}
	if h.Half {
		fields = append(fields, Text("transactionId", h.TransactionID))
	}
	if h.RecallHandle != "" {
		fields = append(fields, Text("recallHandle", h.RecallHandle))
	}
	return fields
}

// DecodeSent reads a SentHeader.
func DecodeSent(c *Command) (SentHeader, error) {
	r := c.Reader()
	h := SentHeader{
		IDs: r.Text("msgId"), Queue: r.Int32("queueId"), Offset: r.Int64("queueOffset"),
		TransactionID: c.Fields.Get("transactionId"), RecallHandle: c.Fields.Get("recallHandle"),
	}
	h.Half = h.TransactionID != ""
	return h, r.Err
}

// PushReplyHeader is the header of PushReplyMessage, with which a broker hands a reply to its requester.
type PushReplyHeader struct {
	SendHeader
	BornHost, StoreHost string
	StoreTime           int64
}

// Fields encodes the header.
func (h *PushReplyHeader) Fields() Fields {
	return append(h.AppendFields(nil, PushReplyMessage),
		Text("bornHost", h.BornHost), Text("storeHost", h.StoreHost), Number("storeTimestamp", h.StoreTime))
}

// DecodePushReply reads a PushReplyHeader. With an error, it still returns what could be read.
func DecodePushReply(c *Command) (PushReplyHeader, error) {
	send, err := DecodeSend(c)
	r := FieldReader{Fields: c.Fields, Err: err}
	h := PushReplyHeader{send, c.Fields.Get("bornHost"), c.Fields.Get("storeHost"), r.Int64Or("storeTimestamp", 0)}
	return h, r.Err
}

// SendBackHeader is the header of SendMessageBack.
type SendBackHeader struct {
	Group    string
	Position int64
	// Level is the retry's delay level: zero to let the broker choose, and negative for a dead letter.
	Level int32
	// RetryLimit is negative for that of the group.
	RetryLimit int32
	// OriginID and OriginTopic describe the message. keelmq reads those from the message itself.
	OriginID, OriginTopic string
}

// Fields encodes the header.
func (h SendBackHeader) Fields() Fields {
	return withoutEmpty(Text("group", h.Group), Number("offset", h.Position), Number("delayLevel", h.Level),
		Text("originMsgId", h.OriginID), Text("originTopic", h.OriginTopic), Text("unitMode", "false"), Number("maxReconsumeTimes", h.RetryLimit))
}

// DecodeSendBack reads a SendBackHeader.
func DecodeSendBack(c *Command) (SendBackHeader, error) {
	r := c.Reader()
	h := SendBackHeader{
		Position: r.Int64("offset"), Group: r.Text("group"), Level: r.Int32("delayLevel"), RetryLimit: r.Int32Or("maxReconsumeTimes", -1),
		OriginID: c.Fields.Get("originMsgId"), OriginTopic: c.Fields.Get("originTopic"),
	}
	return h, r.Err
}

// RedriveHeader is the header of Redrive: the dead letters of a group in one queue, before an offset.
type RedriveHeader struct {
	Group  string
	Queue  int32
	Before int64
}

// Fields encodes the header.
func (h RedriveHeader) Fields() Fields {
	return Fields{Text("group", h.Group), Number("queueId", h.Queue), Number("before", h.Before)}
}

// DecodeRedrive reads a RedriveHeader.
func DecodeRedrive(c *Command) (RedriveHeader, error) {
	r := c.Reader()
	h := RedriveHeader{r.Text("group"), r.Int32("queueId"), r.Int64("before")}
	return h, r.Err
}

// RedrivenHeader is the header of the reply to Redrive: how many were moved, and the offset of the next.
type RedrivenHeader struct{ Count, Next int64 }

// Fields encodes the header.
func (h RedrivenHeader) Fields() Fields {
	return Fields{Number("count", h.Count), Number("next", h.Next)}
}

// DecodeRedriven reads a RedrivenHeader.
func DecodeRedriven(c *Command) (RedrivenHeader, error) {
	r := c.Reader()
	h := RedrivenHeader{r.Int64("count"), r.Int64("next")}
	return h, r.Err
}
