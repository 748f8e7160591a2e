package remoting

// Headers of the requests about consumer groups and their members.

// ConsumerGroupHeader is the header of GetConsumerList, GetConsumerConns and NotifyConsumersChanged.
type ConsumerGroupHeader struct{ Group string }

// Fields encodes the header.
func (h ConsumerGroupHeader) Fields() Fields { return Fields{Text("consumerGroup", h.Group)} }

// DecodeConsumerGroup reads a ConsumerGroupHeader.
func DecodeConsumerGroup(c *Command) ConsumerGroupHeader {
	return ConsumerGroupHeader{Group: c.Fields.Get("consumerGroup")}
}

// UnregisterHeader is the header of UnregisterClient. Either group may be empty.
type UnregisterHeader struct{ ClientID, ProducerGroup, ConsumerGroup string }

// Fields encodes the header.
func (h UnregisterHeader) Fields() Fields {
	return withoutEmpty(Text("clientID", h.ClientID), Text("producerGroup", h.ProducerGroup), Text("consumerGroup", h.ConsumerGroup))
}

// DecodeUnregister reads an UnregisterHeader.
func DecodeUnregister(c *Command) UnregisterHeader {
	return UnregisterHeader{
		ClientID: c.Fields.Get("clientID"), ProducerGroup: c.Fields.Get("producerGroup"), ConsumerGroup: c.Fields.Get("consumerGroup"),
	}
}

// DeleteGroupHeader is the header of DeleteGroup.
type DeleteGroupHeader struct {
	Group string
	// Offsets deletes the group's offsets too.
	Offsets bool
}

// Fields encodes the header.
func (h DeleteGroupHeader) Fields() Fields {
	fields := Fields{Text("groupName", h.Group)}
	if h.Offsets {
		fields = append(fields, Text("cleanOffset", "true"))
	}
	return fields
}

// DecodeDeleteGroup reads a DeleteGroupHeader, as 4.x or 5.x spells it.
func DecodeDeleteGroup(c *Command) DeleteGroupHeader {
	return DeleteGroupHeader{
		Group:   c.Fields.Get("groupName"),
		Offsets: c.Fields.Get("removeOffset") == "true" || c.Fields.Get("cleanOffset") == "true",
	}
}

// FilterServerHeader is the header of RegisterFilterServer.
type FilterServerHeader struct{ Addr string }

// Fields encodes the header.
func (h FilterServerHeader) Fields() Fields { return Fields{Text("filterServerAddr", h.Addr)} }

// DecodeFilterServer reads a FilterServerHeader.
func DecodeFilterServer(c *Command) FilterServerHeader {
	return FilterServerHeader{Addr: c.Fields.Get("filterServerAddr")}
}
