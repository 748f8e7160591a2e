package remoting

import "strconv"

// Headers of the requests to a name server, and of their replies.

// RouteHeader is the header of GetRoute.
type RouteHeader struct{ Topic string }

// Fields encodes the header.
func (h RouteHeader) Fields() Fields { return Fields{Text("topic", h.Topic)} }

// DecodeRoute reads a RouteHeader.
func DecodeRoute(c *Command) RouteHeader { return RouteHeader{Topic: c.Fields.Get("topic")} }

// TopicListHeader is the header of GetTopicsByCluster. An empty Cluster means all.
type TopicListHeader struct{ Cluster string }

// DecodeTopicList reads a TopicListHeader.
func DecodeTopicList(c *Command) TopicListHeader {
	return TopicListHeader{Cluster: c.Fields.Get("cluster")}
}

// DeleteRouteHeader is the header of DeleteTopicInNamesrv. An empty Cluster means all.
type DeleteRouteHeader struct{ Topic, Cluster string }

// Fields encodes the header.
func (h DeleteRouteHeader) Fields() Fields {
	fields := Fields{Text("topic", h.Topic)}
	if h.Cluster != "" {
		fields = append(fields, Text("clusterName", h.Cluster))
	}
	return fields
}

// DecodeDeleteRoute reads a DeleteRouteHeader.
func DecodeDeleteRoute(c *Command) DeleteRouteHeader {
	return DeleteRouteHeader{Topic: c.Fields.Get("topic"), Cluster: c.Fields.Get("clusterName")}
}

// BrokerHeader says which broker a request to a name server is about. It is the header of
// UnregisterBroker, QueryDataVersion and BrokerHeartbeat, and without Addr of WipeWritePerm and AddWritePerm.
type BrokerHeader struct{ Name, Addr string }

// Fields encodes the header.
func (h BrokerHeader) Fields() Fields {
	return Fields{Text("brokerName", h.Name), Text("brokerAddr", h.Addr)}
}

// DecodeBroker reads a BrokerHeader.
func DecodeBroker(c *Command) BrokerHeader {
	return BrokerHeader{Name: c.Fields.Get("brokerName"), Addr: c.Fields.Get("brokerAddr")}
}

// RegisterBrokerHeader is the header of RegisterBroker.
type RegisterBrokerHeader struct {
	Cluster string
	Broker  BrokerHeader
	ID      int64
	HAAddr  string
	// Compressed and BodyChecksum describe the body. A checksum of zero is not checked.
	Compressed   bool
	BodyChecksum int32
}

// Fields encodes the header.
func (h RegisterBrokerHeader) Fields() Fields {
	return append(h.Broker.Fields(), Text("clusterName", h.Cluster), Number("brokerId", h.ID), Text("haServerAddr", h.HAAddr),
		Text("compressed", strconv.FormatBool(h.Compressed)), Number("bodyCrc32", h.BodyChecksum))
}

// DecodeRegisterBroker reads a RegisterBrokerHeader.
func DecodeRegisterBroker(c *Command) (RegisterBrokerHeader, error) {
	r := c.Reader()
	h := RegisterBrokerHeader{
		Cluster: r.Text("clusterName"), ID: r.Int64("brokerId"), Broker: BrokerHeader{r.Text("brokerName"), c.Fields.Get("brokerAddr")},
		HAAddr: c.Fields.Get("haServerAddr"), Compressed: c.Fields.Get("compressed") == "true", BodyChecksum: r.Int32Or("bodyCrc32", 0),
	}
	return h, r.Err
}

// MasterReply is the header of the reply to a slave's RegisterBroker.
type MasterReply struct{ Addr, HAAddr string }

// Fields encodes the header.
func (h MasterReply) Fields() Fields {
	return Fields{Text("masterAddr", h.Addr), Text("haServerAddr", h.HAAddr)}
}

// DataVersionReply is the header of the reply to QueryDataVersion.
type DataVersionReply struct{ Changed bool }

// Fields encodes the header.
func (h DataVersionReply) Fields() Fields {
	return Fields{Text("changed", strconv.FormatBool(h.Changed))}
}

// WritePermReply is the header of the replies to WipeWritePerm and AddWritePerm.
type WritePermReply struct{ Topics int }

// Fields encodes the header.
func (h WritePermReply) Fields() Fields {
	return Fields{Number("wipeTopicCount", h.Topics), Number("addTopicCount", h.Topics)}
}

// SettingHeader is the header of GetKVConfig and DeleteKVConfig, and with a Value of PutKVConfig.
type SettingHeader struct{ Namespace, Key, Value string }

// DecodeSetting reads a SettingHeader.
func DecodeSetting(c *Command) (SettingHeader, error) {
	r := c.Reader()
	h := SettingHeader{Namespace: r.Text("namespace"), Key: r.Text("key")}
	if c.Code == PutKVConfig {
		h.Value = r.Text("value")
	}
	return h, r.Err
}

// SettingReply is the header of the reply to GetKVConfig.
type SettingReply struct{ Value string }

// Fields encodes the header.
func (h SettingReply) Fields() Fields { return Fields{Text("value", h.Value)} }
