package remoting

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/keelmq/keelmq/message"
)

// PopHeader is the header of PopMessage.
type PopHeader struct {
	Group, Topic string
	// Queue is -1 for all.
	Queue, MaxCount int32
	Invisible, Hold time.Duration
	// BornTime is the client's clock in epoch ms, or zero.
	BornTime int64
	// FromFirst starts a new group at the oldest message, and Ordered keeps the order of each message group.
	FromFirst, Ordered bool
	// Subscription has no Topic or Version.
	Subscription Subscription
	AttemptID    string
}

// Fields encodes the header.
func (h PopHeader) Fields() Fields {
	initMode := 1
	if h.FromFirst {
		initMode = 0
	}
	return withoutEmpty(
		Text("consumerGroup", h.Group), Text("topic", h.Topic), Number("queueId", h.Queue), Number("maxMsgNums", h.MaxCount),
		Number("invisibleTime", h.Invisible.Milliseconds()), Number("pollTime", h.Hold.Milliseconds()), Number("bornTime", h.BornTime),
		Number("initMode", initMode), Text("order", strconv.FormatBool(h.Ordered)),
		Text("expType", h.Subscription.Type), Text("exp", h.Subscription.Expression), Text("attemptId", h.AttemptID))
}

// DecodePop reads a PopHeader.
func DecodePop(c *Command) (PopHeader, error) {
	r := c.Reader()
	h := PopHeader{
		Group: r.Text("consumerGroup"), Topic: r.Text("topic"), Queue: r.Int32("queueId"), MaxCount: r.Int32("maxMsgNums"),
		Invisible: popDuration(r.Int64("invisibleTime")), Hold: popDuration(r.Int64Or("pollTime", 0)), BornTime: r.Int64Or("bornTime", 0),
		FromFirst: r.Int32Or("initMode", 1) == 0, Ordered: c.Fields.Get("order") == "true",
		Subscription: Subscription{Type: c.Fields.Get("expType"), Expression: c.Fields.Get("exp")}, AttemptID: c.Fields.Get("attemptId"),
	}
	return h, r.Err
}

// popDuration converts ms. What would overflow stays out of every range.
func popDuration(ms int64) time.Duration {
	return time.Duration(min(max(ms, -1), math.MaxInt32)) * time.Millisecond
}

// PopReplyHeader is the header of the replies to PopMessage and ChangeInvisibleTime.
type PopReplyHeader struct {
	// PopTime, in epoch ms, is when the invisible time began.
	PopTime   int64
	Invisible time.Duration
	// Receipt tells this delivery of the messages from their others. It travels as reviveQid.
	Receipt int32
	// Rest counts the messages that still wait.
	Rest int64
}

// Fields encodes the header.
func (h PopReplyHeader) Fields() Fields {
	return Fields{Number("popTime", h.PopTime), Number("invisibleTime", h.Invisible.Milliseconds()), Number("reviveQid", h.Receipt), Number("restNum", h.Rest)}
}

// DecodePopReply reads a PopReplyHeader.
func DecodePopReply(c *Command) (PopReplyHeader, error) {
	r := c.Reader()
	h := PopReplyHeader{PopTime: r.Int64("popTime"), Invisible: popDuration(r.Int64("invisibleTime")), Receipt: r.Int32("reviveQid"), Rest: r.Int64Or("restNum", 0)}
	return h, r.Err
}

// AckHeader is the header of AckMessage and ChangeInvisibleTime.
type AckHeader struct {
	Group, Topic string
	Queue        int32
	Offset       int64
	// Pop is from the reply that had the message. Only its Receipt is decoded.
	Pop        PopReplyHeader
	BrokerName string
	// Invisible and Suspend are for ChangeInvisibleTime. Suspend keeps the next delivery from counting as an attempt.
	Invisible time.Duration
	Suspend   bool
}

// Fields encodes the header. Clients build extraInfo themselves, from the reply's header and the record.
func (h AckHeader) Fields() Fields {
	extraInfo := fmt.Sprintf("%d %d %d %d 0 %s %d %[1]d", h.Offset, h.Pop.PopTime, h.Pop.Invisible.Milliseconds(), h.Pop.Receipt, h.BrokerName, h.Queue)
	return Fields{
		Text("consumerGroup", h.Group), Text("topic", h.Topic), Number("queueId", h.Queue), Number("offset", h.Offset),
		Text("extraInfo", extraInfo), Number("invisibleTime", h.Invisible.Milliseconds()), Text("suspend", strconv.FormatBool(h.Suspend)),
	}
}

// DecodeAck reads an AckHeader.
func DecodeAck(c *Command) (AckHeader, error) {
	const receiptField = 3
	r := c.Reader()
	h := AckHeader{Group: r.Text("consumerGroup"), Topic: r.Text("topic"), Queue: r.Int32("queueId"), Offset: r.Int64("offset")}
	if c.Code == ChangeInvisibleTime {
		h.Invisible, h.Suspend = popDuration(r.Int64("invisibleTime")), c.Fields.Get("suspend") == "true"
	}
	extraInfo := r.Text("extraInfo")
	if parts := strings.SplitN(extraInfo, " ", receiptField+2); len(parts) > receiptField {
		h.Pop.Receipt = int32(r.parse("extraInfo", parts[receiptField], 32, 0))
	} else if r.Err == nil {
		r.Err = message.Errorf(message.Invalid, "header field \"extraInfo\" is not a receipt handle: %.80q", extraInfo)
	}
	return h, r.Err
}
