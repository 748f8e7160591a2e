package message

import (
	"slices"
	"strings"
)

// IsRetryTopic reports whether a topic holds some group's retries.
func IsRetryTopic(name string) bool { return strings.HasPrefix(name, RetryTopicPrefix) }

// GroupOfCopies returns the group whose retries or dead letters a topic holds, if it does.
func GroupOfCopies(topic string) (group string, copies bool) {
	if IsRetryTopic(topic) {
		return topic[len(RetryTopicPrefix):], true
	}
	return strings.CutPrefix(topic, DeadLetterPrefix)
}

// MaxQueuesPerTopic is the most queues that a topic has on one broker group.
const MaxQueuesPerTopic = 16384

// RedriveGroup's offsets in the dead letter topics say how far each has been redriven.
const RedriveGroup = "CID_KEELMQ_REDRIVE"

const (
	// UndecidedTopic holds the transactions that no producer ever decided.
	UndecidedTopic = "TRANS_CHECK_MAX_TIME_TOPIC"
	// ReplySuffix follows the cluster's name in the topic of its replies.
	ReplySuffix = "_REPLY_TOPIC"
)

var closedTopics = []string{
	UndecidedTopic, "SCHEDULE_TOPIC_XXXX", "RMQ_SYS_TRANS_HALF_TOPIC", "RMQ_SYS_TRANS_OP_HALF_TOPIC",
	"SELF_TEST_TOPIC", "OFFSET_MOVED_EVENT",
}

// ClosedTopics lists the system topics that take no client's messages.
func ClosedTopics() []string { return slices.Clone(closedTopics) }

// IsClosedTopic reports whether a topic is one of ClosedTopics.
func IsClosedTopic(name string) bool { return slices.Contains(closedTopics, name) }

// StandingTopics lists the system topics that clients and tools expect every broker to have.
func StandingTopics(cluster, broker string) []string {
	return []string{TemplateTopic, TraceTopic, UndecidedTopic, cluster + ReplySuffix, cluster, broker}
}

// IsSystemTopic reports whether a broker keeps a name for its own use.
func IsSystemTopic(name, cluster, broker string) bool {
	return slices.Contains(StandingTopics(cluster, broker), name) || IsClosedTopic(name) || strings.HasPrefix(name, "rmq_sys_")
}
