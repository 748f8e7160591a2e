package remoting

import "reflect"

// Queue identifies a message queue.
type Queue struct {
	BrokerName string `json:"brokerName"`
	QueueID    int32  `json:"queueId"`
	Topic      string `json:"topic"`
}

// TopicConfig is a topic's settings.
type TopicConfig struct {
	Name        string `json:"topicName"`
	ReadQueues  int32  `json:"readQueueNums"`
	WriteQueues int32  `json:"writeQueueNums"`
	Perm        int32  `json:"perm"`
	SysFlag     int32  `json:"topicSysFlag"`
	Order       bool   `json:"order"`
	// FilterType is empty for the usual SINGLE_TAG.
	FilterType string `json:"topicFilterType,omitempty"`
	// Attributes is shared between copies, so it is replaced and never changed.
	Attributes map[string]string `json:"attributes,omitempty"`
	// Mapping is set for a static topic of a registered broker. Registrations carry it beside the settings.
	Mapping *QueueMapping `json:"keelmqMapping,omitempty"`
}

// Equal reports whether two topics have the same settings.
func (c TopicConfig) Equal(other TopicConfig) bool { return reflect.DeepEqual(c, other) }

// DataVersion changes whenever the table beside it does.
type DataVersion struct {
	Timestamp    int64 `json:"timestamp"`
	Counter      int64 `json:"counter"`
	StateVersion int64 `json:"stateVersion"`
}

// TopicTable is the reply to GetAllTopicConfig.
type TopicTable struct {
	Topics map[string]TopicConfig `json:"topicConfigTable"`
	// Mappings is by topic, in the registration of a RocketMQ 5 broker.
	Mappings map[string]*QueueMapping `json:"topicQueueMappingInfoMap,omitempty"`
	Version  DataVersion              `json:"dataVersion"`
}

// TopicStats is the reply to GetTopicStats.
type TopicStats struct {
	Queues QueueTable[QueueRange] `json:"offsetTable"`
}

// QueueRange is the span of offsets that a queue holds.
type QueueRange struct {
	Min        int64 `json:"minOffset"`
	Max        int64 `json:"maxOffset"`
	LastUpdate int64 `json:"lastUpdateTimestamp"`
}
