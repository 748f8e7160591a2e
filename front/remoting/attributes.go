package remotingfront

import (
	"maps"
	"slices"
	"strings"

	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// topicAttributes has RocketMQ's attributes, each with the values that ask for what this
// broker does anyway. Only RocketMQ's gRPC proxy acts on message.type.
var topicAttributes = map[string][]string{
	"cleanup.policy": {"DELETE"},
	"queue.type":     {"SimpleCQ"},
	"reserve.time":   {"-1"},
	"message.type":   {"NORMAL", "FIFO", "DELAY", "TRANSACTION", "MIXED", "UNSPECIFIED"},
}

// changeAttributes returns a topic's attributes after changes such as "+name=value,-name".
func changeAttributes(before map[string]string, changes string) (map[string]string, error) {
	after := map[string]string{}
	maps.Copy(after, before)
	for change := range strings.SplitSeq(changes, ",") {
		change = strings.TrimSpace(change)
		if name, remove := strings.CutPrefix(change, "-"); remove || change == "" {
			delete(after, name)
			continue
		}
		name, value, _ := strings.Cut(strings.TrimPrefix(change, "+"), "=")
		switch allowed := topicAttributes[name]; {
		case allowed == nil:
			return nil, message.Errorf(message.Invalid, "topic attribute %.60q is not supported; these are: %s",
				name, strings.Join(slices.Sorted(maps.Keys(topicAttributes)), ", "))
		case !slices.Contains(allowed, value):
			return nil, message.Errorf(message.Invalid, "topic attribute %s=%.60q is not supported; it can be %s", name, value, strings.Join(allowed, ", "))
		}
		after[strings.Clone(name)] = strings.Clone(value)
	}
	if len(after) == 0 {
		return nil, nil
	}
	return after, nil
}

// groupRequest is the body of UpdateGroup: the settings, and what this broker cannot keep.
type groupRequest struct {
	remoting.GroupConfig
	Attributes    map[string]string `json:"attributes"`
	Subscriptions []struct{}        `json:"subscriptionDataSet"`
	RetryPolicy   struct {
		Type        string    `json:"type"`
		Customized  *struct{} `json:"customizedRetryPolicy"`
		Exponential *struct{} `json:"exponentialRetryPolicy"`
	} `json:"groupRetryPolicy"`
}

func (r *groupRequest) check() error {
	for name := range r.Attributes {
		if !strings.HasPrefix(name, "-") {
			return message.Errorf(message.Invalid, "group attribute %.60q is not supported", name)
		}
	}
	switch policy := r.RetryPolicy; {
	case policy.Customized != nil || policy.Exponential != nil || policy.Type != "" && policy.Type != "CUSTOMIZED":
		return message.Errorf(message.Invalid, "groupRetryPolicy is not supported: retries follow the broker's delay levels")
	case len(r.Subscriptions) > 0:
		return message.Errorf(message.Invalid, "subscriptionDataSet is not supported: a group's subscriptions are those of its consumers")
	case r.RetryQueues > maxQueuesPerTopic:
		return message.Errorf(message.Invalid, "a retry topic has at most %d queues", maxQueuesPerTopic)
	}
	return nil
}
