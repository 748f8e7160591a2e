package remoting

import "github.com/keelmq/keelmq/message"

// Bodies of broker requests and replies.

// HeartbeatData is the body of Heartbeat.
type HeartbeatData struct {
	ClientID  string         `json:"clientID"`
	Producers []ProducerData `json:"producerDataSet"`
	Consumers []ConsumerData `json:"consumerDataSet"`
}

// ProducerData names one of a client's producer groups.
type ProducerData struct {
	Group string `json:"groupName"`
}

// ConsumerData describes one of a client's consumer groups.
type ConsumerData struct {
	Group         string         `json:"groupName"`
	ConsumeType   Enum           `json:"consumeType"`
	MessageModel  Enum           `json:"messageModel"`
	ConsumeFrom   Enum           `json:"consumeFromWhere"`
	Subscriptions []Subscription `json:"subscriptionDataSet"`
}

// Values of ConsumerData's enumerations and of Subscription.Type.
const (
	ConsumeActively  = "CONSUME_ACTIVELY"
	ConsumePassively = "CONSUME_PASSIVELY"
	ConsumeByPop     = "CONSUME_POP"
	Clustering       = "CLUSTERING"
	Broadcasting     = "BROADCASTING"
	ConsumeFromLast  = "CONSUME_FROM_LAST_OFFSET"
	ConsumeFromFirst = "CONSUME_FROM_FIRST_OFFSET"
	ConsumeFromTime  = "CONSUME_FROM_TIMESTAMP"
	ExpressionTag    = "TAG"
	ExpressionSQL92  = "SQL92"
)

// Enum is the name of a Java enumeration's value.
type Enum string

// Subscription is a consumer's filter on a topic. The tag hashes that clients
// add are left out: Java and Go compute different ones.
type Subscription struct {
	Topic      string `json:"topic"`
	Expression string `json:"subString"`
	Type       string `json:"expressionType"`
	Version    int64  `json:"subVersion"`
}

// ClientConfig is the body of CheckClientConfig.
type ClientConfig struct {
	Subscription Subscription `json:"subscriptionData"`
}

// ConsumerList is the reply to GetConsumerList.
type ConsumerList struct {
	ClientIDs []string `json:"consumerIdList"`
}

// LockRequest is the body of LockQueues and UnlockQueues.
type LockRequest struct {
	Group    string  `json:"consumerGroup"`
	ClientID string  `json:"clientId"`
	Queues   []Queue `json:"mqSet"`
}

// LockResult is the reply to LockQueues: the locks that the client now holds.
type LockResult struct {
	Queues []Queue `json:"lockOKMQSet"`
}

// Connection describes a client.
type Connection struct {
	ClientID string `json:"clientId"`
	Addr     string `json:"clientAddr"`
	Language string `json:"language"`
	Version  int32  `json:"version"`
}

// ProducerConnections is the reply to GetProducerConns.
type ProducerConnections struct {
	Connections []Connection `json:"connectionSet"`
}

// ConsumerConnections is the reply to GetConsumerConns.
type ConsumerConnections struct {
	Connections   []Connection            `json:"connectionSet"`
	Subscriptions map[string]Subscription `json:"subscriptionTable"`
	ConsumeType   Enum                    `json:"consumeType,omitempty"`
	MessageModel  Enum                    `json:"messageModel,omitempty"`
	ConsumeFrom   Enum                    `json:"consumeFromWhere,omitempty"`
	// Conflict, which only keelmq sends, names two members that subscribe differently.
	Conflict string `json:"subscriptionConflict,omitempty"`
}

// GroupConfig is a consumer group's settings.
type GroupConfig struct {
	Name          string `json:"groupName"`
	Consume       bool   `json:"consumeEnable"`
	FromMin       bool   `json:"consumeFromMinEnable"`
	Broadcast     bool   `json:"consumeBroadcastEnable"`
	Notify        bool   `json:"notifyConsumerIdsChangedEnable"`
	RetryQueues   int32  `json:"retryQueueNums"`
	RetryMaxTimes int32  `json:"retryMaxTimes"`

	// Orderly is for POP. The others here are only kept for the tools that set them: the
	// first two choose the node to read from, and any will do.
	BrokerID       int64  `json:"brokerId,omitempty"`
	SlowBrokerID   *int64 `json:"whichBrokerWhenConsumeSlowly,omitempty"`
	Orderly        bool   `json:"consumeMessageOrderly,omitempty"`
	TimeoutMinutes *int32 `json:"consumeTimeoutMinute,omitempty"`
	SysFlag        int32  `json:"groupSysFlag,omitempty"`

	RetryPolicy *message.RetryPolicy `json:"groupRetryPolicy,omitempty"`
	// Attributes, in UpdateGroup, are changes: "+name" sets one and "-name" removes it.
	Attributes map[string]string `json:"attributes,omitempty"`
}

// DefaultGroupConfig returns the settings of a group that was created by use.
func DefaultGroupConfig(name string) GroupConfig {
	return GroupConfig{Name: name, Consume: true, FromMin: true, Broadcast: true, Notify: true, RetryQueues: 1, RetryMaxTimes: 16}
}

// GroupTable is the reply to GetAllGroupConfig.
type GroupTable struct {
	Groups  map[string]GroupConfig `json:"subscriptionGroupTable"`
	Version DataVersion            `json:"dataVersion"`
}

// ConsumeStats is the reply to GetConsumeStats.
type ConsumeStats struct {
	Queues QueueTable[QueueProgress] `json:"offsetTable"`
}

// QueueProgress is a group's place in a queue.
type QueueProgress struct {
	BrokerOffset   int64 `json:"brokerOffset"`
	ConsumerOffset int64 `json:"consumerOffset"`
	LastTime       int64 `json:"lastTimestamp"`
	// These are keelmq's own, and say what POP has done with the message that the request asked about.
	InFlight     bool `json:"messageInFlight,omitempty"`
	Acknowledged bool `json:"messageAcknowledged,omitempty"`
}
