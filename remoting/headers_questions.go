package remoting

// Headers of the questions that a broker passes on from a tool to a consumer.

// RunningInfoHeader is the part of GetConsumerRunningInfo's header that the broker reads.
type RunningInfoHeader struct{ Group, ClientID string }

// DecodeRunningInfo reads a RunningInfoHeader.
func DecodeRunningInfo(c *Command) RunningInfoHeader {
	return RunningInfoHeader{Group: c.Fields.Get("consumerGroup"), ClientID: c.Fields.Get("clientId")}
}

// ConsumeDirectlyHeader is the header of ConsumeMessageDirectly.
type ConsumeDirectlyHeader struct {
	Group, ClientID, MessageID string
	// The broker adds these.
	BrokerName, Topic string
}

// Fields encodes the header.
func (h ConsumeDirectlyHeader) Fields() Fields {
	return Fields{Text("consumerGroup", h.Group), Text("clientId", h.ClientID), Text("msgId", h.MessageID), Text("brokerName", h.BrokerName), Text("topic", h.Topic)}
}

// DecodeConsumeDirectly reads the header as a tool sends it.
func DecodeConsumeDirectly(c *Command) (ConsumeDirectlyHeader, error) {
	r := c.Reader()
	h := ConsumeDirectlyHeader{Group: r.Text("consumerGroup"), ClientID: r.Text("clientId"), MessageID: r.Text("msgId")}
	return h, r.Err
}

// ConsumerStatusHeader is the header of GetConsumerStatus. An empty ClientID means every member.
type ConsumerStatusHeader struct{ Group, Topic, ClientID string }

// Fields encodes the header of GetConsumerStatusOfOwner, which each member gets for it.
func (h ConsumerStatusHeader) Fields() Fields {
	return Fields{Text("topic", h.Topic), Text("group", h.Group)}
}

// DecodeConsumerStatus reads a ConsumerStatusHeader.
func DecodeConsumerStatus(c *Command) ConsumerStatusHeader {
	return ConsumerStatusHeader{Group: c.Fields.Get("group"), Topic: c.Fields.Get("topic"), ClientID: c.Fields.Get("clientAddr")}
}
