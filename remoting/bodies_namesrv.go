package remoting

// Bodies of name server requests and replies.

// MasterID is the broker ID that takes writes.
const MasterID = 0

// Route is the reply to GetRoute.
type Route struct {
	Queues        []QueueData         `json:"queueDatas"`
	Brokers       []BrokerData        `json:"brokerDatas"`
	FilterServers map[string][]string `json:"filterServerTable"`
	// Mappings is by broker name, for a static topic.
	Mappings map[string]*QueueMapping `json:"topicQueueMappingByBroker,omitempty"`
}

// QueueMapping says which of a static topic's logical queues a RocketMQ 5 broker holds.
type QueueMapping struct {
	Topic       string `json:"topic"`
	Scope       string `json:"scope,omitempty"`
	TotalQueues int32  `json:"totalQueues"`
	BrokerName  string `json:"bname"`
	Epoch       int64  `json:"epoch"`
	Dirty       bool   `json:"dirty"`
	// Queues is the broker's own queue ID for each logical one.
	Queues map[int32]int32 `json:"currIdMap"`
}

// QueueData is one broker group's share of a topic.
type QueueData struct {
	BrokerName  string `json:"brokerName"`
	ReadQueues  int32  `json:"readQueueNums"`
	WriteQueues int32  `json:"writeQueueNums"`
	Perm        int32  `json:"perm"`
	SysFlag     int32  `json:"topicSysFlag"`
	// Draining, which only keelmq sends, is how far ReadQueues is above the topic's setting,
	// because queues that were taken away still hold messages.
	Draining int32 `json:"keelmqDraining,omitempty"`
}

// BrokerData is the addresses of one broker group, by broker ID.
type BrokerData struct {
	Cluster string           `json:"cluster"`
	Name    string           `json:"brokerName"`
	Addrs   map[int64]string `json:"brokerAddrs"`
}

// ClusterInfo is the reply to GetClusterInfo.
type ClusterInfo struct {
	Brokers  map[string]BrokerData `json:"brokerAddrTable"`
	Clusters map[string][]string   `json:"clusterAddrTable"`
}

// TopicList is the reply to the requests that list topics.
type TopicList struct {
	Topics     []string `json:"topicList"`
	BrokerAddr string   `json:"brokerAddr,omitempty"`
}

// Registration is the body of RegisterBroker.
type Registration struct {
	Table         TopicTable `json:"topicConfigSerializeWrapper"`
	FilterServers []string   `json:"filterServerList"`
}
