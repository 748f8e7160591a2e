// Package convert translates between the bodies of RocketMQ's wire protocol and the
// types that fsm stores. Types that differ only in their tags need no function here:
// Go converts GroupSettings, Client, Subscription, QueueName and Version directly.
package convert

import (
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/remoting"
)

// StoredTopic returns a topic's settings as they are stored.
func StoredTopic(c remoting.TopicConfig) fsm.TopicSettings {
	return fsm.TopicSettings{
		Name: c.Name, ReadQueues: c.ReadQueues, WriteQueues: c.WriteQueues, Perm: c.Perm, SysFlag: c.SysFlag,
		Order: c.Order, FilterType: c.FilterType, Attributes: c.Attributes, Mapping: (*fsm.StaticMapping)(c.Mapping),
	}
}

// WireTopic returns a topic's settings as they are sent.
func WireTopic(s fsm.TopicSettings) remoting.TopicConfig {
	return remoting.TopicConfig{
		Name: s.Name, ReadQueues: s.ReadQueues, WriteQueues: s.WriteQueues, Perm: s.Perm, SysFlag: s.SysFlag,
		Order: s.Order, FilterType: s.FilterType, Attributes: s.Attributes, Mapping: (*remoting.QueueMapping)(s.Mapping),
	}
}

// StoredTopics converts a table of topics.
func StoredTopics(topics map[string]remoting.TopicConfig) map[string]fsm.TopicSettings {
	return eachValue(topics, StoredTopic)
}

// WireTopics converts a table of topics.
func WireTopics(topics map[string]fsm.TopicSettings) map[string]remoting.TopicConfig {
	return eachValue(topics, WireTopic)
}

// StoredConsumer returns a heartbeat's consumer as it is stored.
func StoredConsumer(c remoting.ConsumerData) fsm.Consumer {
	return fsm.Consumer{
		Group: c.Group, ConsumeType: string(c.ConsumeType), MessageModel: string(c.MessageModel), ConsumeFrom: string(c.ConsumeFrom),
		Subscriptions: each(c.Subscriptions, func(s remoting.Subscription) fsm.Subscription { return fsm.Subscription(s) }),
	}
}

// WireSubscriptions converts a list of subscriptions.
func WireSubscriptions(subscriptions []fsm.Subscription) []remoting.Subscription {
	return each(subscriptions, func(s fsm.Subscription) remoting.Subscription { return remoting.Subscription(s) })
}

// StoredQueues converts a list of queues.
func StoredQueues(queues []remoting.Queue) []fsm.QueueName {
	return each(queues, func(q remoting.Queue) fsm.QueueName { return fsm.QueueName(q) })
}

// WireQueues converts a list of queues.
func WireQueues(queues []fsm.QueueName) []remoting.Queue {
	return each(queues, func(q fsm.QueueName) remoting.Queue { return remoting.Queue(q) })
}

// each and eachValue keep nil apart from empty, as JSON does.
func each[From, To any](from []From, convert func(From) To) []To {
	if from == nil {
		return nil
	}
	to := make([]To, len(from))
	for i, value := range from {
		to[i] = convert(value)
	}
	return to
}

func eachValue[From, To any](from map[string]From, convert func(From) To) map[string]To {
	if from == nil {
		return nil
	}
	to := make(map[string]To, len(from))
	for key, value := range from {
		to[key] = convert(value)
	}
	return to
}
