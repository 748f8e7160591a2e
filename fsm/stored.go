package fsm

import (
	"encoding/json"
	"reflect"

	"github.com/keelmq/keelmq/message"
)

// The types in this file are stored in commands and checkpoints. Their JSON keys,
// and the order of their fields, are part of the format.

// TopicSettings is what an operator sets on a topic.
type TopicSettings struct {
	Name        string `json:"topicName"`
	ReadQueues  int32  `json:"readQueueNums"`
	WriteQueues int32  `json:"writeQueueNums"`
	Perm        int32  `json:"perm"`
	SysFlag     int32  `json:"topicSysFlag"`
	Order       bool   `json:"order"`
	// FilterType is empty for the usual SINGLE_TAG.
	FilterType string `json:"topicFilterType,omitempty"`
	// Attributes and Mapping are shared between copies, so they are replaced and never changed.
	Attributes map[string]string `json:"attributes,omitempty"`
	// Mapping is set for a static topic of a registered broker.
	Mapping *StaticMapping `json:"keelmqMapping,omitempty"`
}

// Equal reports whether two topics have the same settings.
func (s TopicSettings) Equal(other TopicSettings) bool { return reflect.DeepEqual(s, other) }

// StaticMapping says which of a static topic's logical queues a registered broker holds.
type StaticMapping struct {
	Topic       string `json:"topic"`
	Scope       string `json:"scope,omitempty"`
	TotalQueues int32  `json:"totalQueues"`
	BrokerName  string `json:"bname"`
	Epoch       int64  `json:"epoch"`
	Dirty       bool   `json:"dirty"`
	// Queues is the broker's own queue ID for each logical one.
	Queues map[int32]int32 `json:"currIdMap"`
}

// GroupSettings is what an operator sets on a consumer group.
type GroupSettings struct {
	Name          string `json:"groupName"`
	Consume       bool   `json:"consumeEnable"`
	FromMin       bool   `json:"consumeFromMinEnable"`
	Broadcast     bool   `json:"consumeBroadcastEnable"`
	Notify        bool   `json:"notifyConsumerIdsChangedEnable"`
	RetryQueues   int32  `json:"retryQueueNums"`
	RetryMaxTimes int32  `json:"retryMaxTimes"`

	// Orderly is for POP. The others here are only kept for the tools that set them.
	BrokerID       int64  `json:"brokerId,omitempty"`
	SlowBrokerID   *int64 `json:"whichBrokerWhenConsumeSlowly,omitempty"`
	Orderly        bool   `json:"consumeMessageOrderly,omitempty"`
	TimeoutMinutes *int32 `json:"consumeTimeoutMinute,omitempty"`
	SysFlag        int32  `json:"groupSysFlag,omitempty"`

	// These are shared between copies, so they are replaced and never changed.
	RetryPolicy *message.RetryPolicy `json:"groupRetryPolicy,omitempty"`
	Attributes  map[string]string    `json:"attributes,omitempty"`
}

// DefaultGroupSettings returns the settings of a group that was created by use.
// Commit stores them, so they are part of the format.
func DefaultGroupSettings(name string) GroupSettings {
	return GroupSettings{Name: name, Consume: true, FromMin: true, Broadcast: true, Notify: true, RetryQueues: 1, RetryMaxTimes: 16}
}

// Client describes a connected program.
type Client struct {
	ClientID string `json:"clientId"`
	Addr     string `json:"clientAddr"`
	Language string `json:"language"`
	Version  int32  `json:"version"`
}

// Consumer is how a client consumes in one group.
type Consumer struct {
	Group         string         `json:"groupName"`
	ConsumeType   string         `json:"consumeType"`
	MessageModel  string         `json:"messageModel"`
	ConsumeFrom   string         `json:"consumeFromWhere"`
	Subscriptions []Subscription `json:"subscriptionDataSet"`
}

// Values of Consumer.ConsumeType.
const (
	ConsumeActively  = "CONSUME_ACTIVELY"
	ConsumePassively = "CONSUME_PASSIVELY"
)

// Values of Consumer.MessageModel.
const (
	Clustering   = "CLUSTERING"
	Broadcasting = "BROADCASTING"
)

// Values of Consumer.ConsumeFrom.
const (
	ConsumeFromLast  = "CONSUME_FROM_LAST_OFFSET"
	ConsumeFromFirst = "CONSUME_FROM_FIRST_OFFSET"
	ConsumeFromTime  = "CONSUME_FROM_TIMESTAMP"
)

// Subscription is a consumer's filter on a topic.
type Subscription struct {
	Topic      string `json:"topic"`
	Expression string `json:"subString"`
	Type       string `json:"expressionType"`
	Version    int64  `json:"subVersion"`
}

// Values of Subscription.Type.
const (
	ExpressionTag   = "TAG"
	ExpressionSQL92 = "SQL92"
)

// QueueName names a queue. Commit ignores BrokerName.
type QueueName struct {
	BrokerName string `json:"brokerName"`
	QueueID    int32  `json:"queueId"`
	Topic      string `json:"topic"`
}

// Version changes whenever the table that it belongs to does.
type Version struct {
	Timestamp    int64 `json:"timestamp"`
	Counter      int64 `json:"counter"`
	StateVersion int64 `json:"stateVersion"`
}

// marshal encodes plain data, which cannot fail.
func marshal(value any) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}
