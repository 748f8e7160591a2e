package remoting

import (
	"slices"
	"strings"
	"time"
)

// Headers of the requests that read messages and move offsets, and of their replies. Each type's
// Fields method encodes it, and its Decode function reads it from a command.

// withoutEmpty drops the fields that have no value. RocketMQ tells an empty field from an absent one.
func withoutEmpty(fields ...Field) Fields {
	return slices.DeleteFunc(fields, func(f Field) bool { return f.Value == "" })
}

// PullHeader is the header of PullMessage and LitePullMessage.
type PullHeader struct {
	Group, Topic string
	Queue        int32
	Offset       int64
	// MaxBytes is zero for the broker's default.
	MaxCount, MaxBytes int32
	// SysFlag has the Pull bits. Commit counts only with PullCommitOffset, Hold with
	// PullMayHold, and the subscription's text with PullSubscription.
	SysFlag      int32
	Commit       int64
	Hold         time.Duration
	Subscription Subscription
	// Life is LifeField.
	Life string
}

// Fields encodes the header.
func (h PullHeader) Fields() Fields {
	fields := withoutEmpty(
		Text("consumerGroup", h.Group), Text("topic", h.Topic), Number("queueId", h.Queue), Number("queueOffset", h.Offset),
		Number("maxMsgNums", h.MaxCount), Number("sysFlag", h.SysFlag), Number("commitOffset", h.Commit),
		Number("suspendTimeoutMillis", h.Hold.Milliseconds()), Text("subscription", h.Subscription.Expression),
		Text("expressionType", h.Subscription.Type), Number("subVersion", h.Subscription.Version), Text(LifeField, h.Life))
	if h.MaxBytes != 0 {
		fields = append(fields, Number("maxMsgBytes", h.MaxBytes))
	}
	return fields
}

// DecodePull reads a PullHeader. Commit is -1 if it is absent.
func DecodePull(c *Command) (PullHeader, error) {
	r := c.Reader()
	h := PullHeader{
		SysFlag: r.Int32("sysFlag"), Commit: r.Int64Or("commitOffset", -1),
		Group: r.Text("consumerGroup"), Topic: r.Text("topic"), Queue: r.Int32("queueId"), Offset: r.Int64("queueOffset"),
		MaxCount: r.Int32("maxMsgNums"), MaxBytes: r.Int32Or("maxMsgBytes", 0), Life: c.Fields.Get(LifeField),
		Subscription: Subscription{Expression: c.Fields.Get("subscription"), Type: c.Fields.Get("expressionType"), Version: r.Int64Or("subVersion", 0)},
	}
	if h.SysFlag&PullMayHold != 0 {
		h.Hold = time.Duration(r.Int32Or("suspendTimeoutMillis", 0)) * time.Millisecond
	}
	return h, r.Err
}

// PullReplyHeader is the header of every reply to a pull that is no refusal.
type PullReplyHeader struct {
	// Next is the offset to pull from next. The queue has the offsets from Min up to Max.
	Next, Min, Max int64
	// Life is LifeField.
	Life string
}

// Fields encodes the header.
func (h PullReplyHeader) Fields() Fields {
	fields := Fields{
		Number("suggestWhichBrokerId", MasterID), Number("nextBeginOffset", h.Next),
		Number("minOffset", h.Min), Number("maxOffset", h.Max), Text(LifeField, h.Life),
	}
	if h.Life == "" {
		return fields[:len(fields)-1]
	}
	return fields
}

// DecodePullReply reads a PullReplyHeader.
func DecodePullReply(c *Command) (PullReplyHeader, error) {
	r := c.Reader()
	h := PullReplyHeader{Next: r.Int64("nextBeginOffset"), Min: r.Int64("minOffset"), Max: r.Int64("maxOffset"), Life: c.Fields.Get(LifeField)}
	return h, r.Err
}

// CommitHeader is the header of UpdateConsumerOffset.
type CommitHeader struct {
	Group, Topic string
	Queue        int32
	Offset       int64
	// Life is LifeField.
	Life string
}

// Fields encodes the header.
func (h CommitHeader) Fields() Fields {
	return withoutEmpty(Text("consumerGroup", h.Group), Text("topic", h.Topic), Number("queueId", h.Queue),
		Number("commitOffset", h.Offset), Text(LifeField, h.Life))
}

// DecodeCommit reads a CommitHeader.
func DecodeCommit(c *Command) (CommitHeader, error) {
	r := c.Reader()
	h := CommitHeader{
		Group: r.Text("consumerGroup"), Topic: r.Text("topic"), Queue: r.Int32("queueId"),
		Offset: r.Int64("commitOffset"), Life: c.Fields.Get(LifeField),
	}
	return h, r.Err
}

// GroupOffsetHeader is the header of QueryConsumerOffset.
type GroupOffsetHeader struct {
	Group, Topic string
	Queue        int32
	// StoredOnly asks for QueryNotFound, and not the queue's start, if the group has no offset.
	StoredOnly bool
}

// Fields encodes the header.
func (h GroupOffsetHeader) Fields() Fields {
	fields := Fields{Text("consumerGroup", h.Group), Text("topic", h.Topic), Number("queueId", h.Queue)}
	if h.StoredOnly {
		fields = append(fields, Text("setZeroIfNotFound", "false"))
	}
	return fields
}

// DecodeGroupOffset reads a GroupOffsetHeader.
func DecodeGroupOffset(c *Command) (GroupOffsetHeader, error) {
	r := c.Reader()
	h := GroupOffsetHeader{
		Group: r.Text("consumerGroup"), Topic: r.Text("topic"), Queue: r.Int32("queueId"),
		StoredOnly: c.Fields.Get("setZeroIfNotFound") == "false",
	}
	return h, r.Err
}

// StartOffsetField is keelmq's own field of a QueryNotFound reply to QueryConsumerOffset. It is
// there if all of the queue from that offset on is news to the group.
const StartOffsetField = "startOffset"

// OffsetReply returns the reply to a request that asks for an offset.
func OffsetReply(offset int64) *Command { return OK(Number("offset", offset)) }

// DecodeOffsetReply reads the offset of an OffsetReply.
func DecodeOffsetReply(c *Command) (int64, error) {
	r := c.Reader()
	offset := r.Int64("offset")
	return offset, r.Err
}

// QueueHeader is the header of GetMinOffset, GetMaxOffset and GetEarliestStoreTime.
type QueueHeader struct {
	Topic string
	Queue int32
}

// Fields encodes the header.
func (h QueueHeader) Fields() Fields {
	return Fields{Text("topic", h.Topic), Number("queueId", h.Queue)}
}

// DecodeQueue reads a QueueHeader.
func DecodeQueue(c *Command) (QueueHeader, error) {
	r := c.Reader()
	h := QueueHeader{Topic: r.Text("topic"), Queue: r.Int32("queueId")}
	return h, r.Err
}

// OffsetByTimeHeader is the header of SearchOffsetByTime.
type OffsetByTimeHeader struct {
	Topic string
	Queue int32
	// Time is in epoch ms.
	Time int64
	// Upper asks for the last message at or before the time, and not the first at or after it.
	Upper bool
}

// Fields encodes the header.
func (h OffsetByTimeHeader) Fields() Fields {
	fields := Fields{Text("topic", h.Topic), Number("queueId", h.Queue), Number("timestamp", h.Time)}
	if h.Upper {
		fields = append(fields, Text("boundaryType", "UPPER"))
	}
	return fields
}

// DecodeOffsetByTime reads an OffsetByTimeHeader.
func DecodeOffsetByTime(c *Command) (OffsetByTimeHeader, error) {
	r := c.Reader()
	h := OffsetByTimeHeader{
		Topic: r.Text("topic"), Queue: r.Int32("queueId"), Time: r.Int64("timestamp"),
		Upper: strings.EqualFold(c.Fields.Get("boundaryType"), "upper"),
	}
	return h, r.Err
}

// KeyQueryHeader is the header of QueryMessage.
type KeyQueryHeader struct {
	Topic, Key string
	// Begin and End bound the store times, in epoch ms.
	Begin, End int64
	MaxCount   int32
}

// Fields encodes the header.
func (h KeyQueryHeader) Fields() Fields {
	return Fields{
		Text("topic", h.Topic), Text("key", h.Key), Number("maxNum", h.MaxCount),
		Number("beginTimestamp", h.Begin), Number("endTimestamp", h.End),
	}
}

// DecodeKeyQuery reads a KeyQueryHeader.
func DecodeKeyQuery(c *Command) (KeyQueryHeader, error) {
	r := c.Reader()
	h := KeyQueryHeader{
		Topic: r.Text("topic"), Key: r.Text("key"),
		Begin: r.Int64("beginTimestamp"), End: r.Int64("endTimestamp"), MaxCount: r.Int32("maxNum"),
	}
	return h, r.Err
}

// ViewHeader is the header of ViewMessageByID.
type ViewHeader struct {
	// Topic is only for RocketMQ's access control, and 4.x clients leave it out.
	Topic    string
	Position int64
}

// Fields encodes the header.
func (h ViewHeader) Fields() Fields {
	return withoutEmpty(Text("topic", h.Topic), Number("offset", h.Position))
}

// DecodeView reads a ViewHeader.
func DecodeView(c *Command) (ViewHeader, error) {
	r := c.Reader()
	h := ViewHeader{Topic: c.Fields.Get("topic"), Position: r.Int64("offset")}
	return h, r.Err
}

// ResetHeader is the header of ResetOffsetByTime and PlanReset. Queue, Time and Offset are -1
// where they are not given: that means all queues, and with neither a time nor an offset their ends.
type ResetHeader struct {
	Group, Topic string
	Queue        int32
	Time, Offset int64
	// OnlyBack leaves the queues alone in which the group would skip messages.
	OnlyBack bool
}

// Fields encodes the header.
func (h ResetHeader) Fields() Fields {
	fields := Fields{
		Text("group", h.Group), Text("topic", h.Topic), Number("queueId", h.Queue),
		Number("timestamp", h.Time), Number("offset", h.Offset),
	}
	if h.OnlyBack {
		fields = append(fields, Text("isForce", "false"))
	}
	return fields
}

// DecodeReset reads a ResetHeader.
func DecodeReset(c *Command) (ResetHeader, error) {
	r := c.Reader()
	h := ResetHeader{
		Group: r.Text("group"), Topic: r.Text("topic"),
		Time: r.Int64Or("timestamp", -1), Queue: r.Int32Or("queueId", -1), Offset: r.Int64Or("offset", -1),
		OnlyBack: c.Fields.Get("isForce") == "false",
	}
	return h, r.Err
}

// ApplyResetHeader is the header of ApplyReset.
type ApplyResetHeader struct{ Group, Topic string }

// Fields encodes the header.
func (h ApplyResetHeader) Fields() Fields {
	return Fields{Text("group", h.Group), Text("topic", h.Topic)}
}

// DecodeApplyReset reads an ApplyResetHeader.
func DecodeApplyReset(c *Command) ApplyResetHeader {
	return ApplyResetHeader{Group: c.Fields.Get("group"), Topic: c.Fields.Get("topic")}
}
