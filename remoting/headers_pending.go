package remoting

import "strconv"

// Headers of the requests about timers and transactions.

// RecallHeader is the header of RecallMessage.
type RecallHeader struct{ Group, Topic, Handle, BrokerName string }

// Fields encodes the header.
func (h RecallHeader) Fields() Fields {
	return withoutEmpty(Text("producerGroup", h.Group), Text("topic", h.Topic), Text("recallHandle", h.Handle), Text("bname", h.BrokerName))
}

// DecodeRecall reads a RecallHeader.
func DecodeRecall(c *Command) RecallHeader {
	return RecallHeader{c.Fields.Get("producerGroup"), c.Fields.Get("topic"), c.Fields.Get("recallHandle"), c.Fields.Get("bname")}
}

// EndTransactionHeader is the header of EndTransaction.
type EndTransactionHeader struct {
	Group    string
	Position int64
	// Decision is message.SysCommit, message.SysRollback, or zero for none yet.
	Decision int32

	// RocketMQ needs the rest, and keelmq does not read it.
	Topic, ID string
	Offset    int64
	FromCheck bool
}

// Fields encodes the header.
func (h EndTransactionHeader) Fields() Fields {
	return withoutEmpty(Text("producerGroup", h.Group), Text("topic", h.Topic), Number("tranStateTableOffset", h.Offset),
		Number("commitLogOffset", h.Position), Number("commitOrRollback", h.Decision),
		Text("fromTransactionCheck", strconv.FormatBool(h.FromCheck)), Text("msgId", h.ID), Text("transactionId", h.ID))
}

// DecodeEndTransaction reads the fields of an EndTransactionHeader that keelmq needs.
func DecodeEndTransaction(c *Command) (EndTransactionHeader, error) {
	r := c.Reader()
	h := EndTransactionHeader{Group: r.Text("producerGroup"), Decision: r.Int32("commitOrRollback"), Position: r.Int64("commitLogOffset")}
	return h, r.Err
}

// CheckTransactionHeader is the header of CheckTransaction, whose body is the half message.
type CheckTransactionHeader struct {
	// The answer repeats Offset and Position.
	Offset, Position                int64
	ID, OffsetID, Topic, BrokerName string
}

// Fields encodes the header.
func (h CheckTransactionHeader) Fields() Fields {
	return Fields{
		Number("tranStateTableOffset", h.Offset), Number("commitLogOffset", h.Position), Text("msgId", h.ID), Text("transactionId", h.ID),
		Text("offsetMsgId", h.OffsetID), Text("topic", h.Topic), Text("bname", h.BrokerName),
	}
}

// DecodeCheckTransaction reads a CheckTransactionHeader.
func DecodeCheckTransaction(c *Command) (CheckTransactionHeader, error) {
	r := c.Reader()
	h := CheckTransactionHeader{
		Offset: r.Int64("tranStateTableOffset"), Position: r.Int64("commitLogOffset"),
		ID: c.Fields.Get("msgId"), OffsetID: c.Fields.Get("offsetMsgId"), Topic: c.Fields.Get("topic"), BrokerName: c.Fields.Get("bname"),
	}
	return h, r.Err
}

// ResolveHeader is the header of ResolvePending.
type ResolveHeader struct{ Action string }

// Fields encodes the header.
func (h ResolveHeader) Fields() Fields { return Fields{Text("action", h.Action)} }

// DecodeResolve reads a ResolveHeader.
func DecodeResolve(c *Command) ResolveHeader { return ResolveHeader{c.Fields.Get("action")} }
