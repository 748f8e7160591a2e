package message

import "strings"

// IsRetryTopic reports whether a topic holds some group's retries.
func IsRetryTopic(name string) bool { return strings.HasPrefix(name, RetryTopicPrefix) }

// GroupOfCopies returns the group whose retries or dead letters a topic holds, if it does.
func GroupOfCopies(topic string) (group string, copies bool) {
	if IsRetryTopic(topic) {
		return topic[len(RetryTopicPrefix):], true
	}
	return strings.CutPrefix(topic, DeadLetterPrefix)
}
