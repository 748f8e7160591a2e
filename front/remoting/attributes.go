package remotingfront

import (
	"strings"

	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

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
