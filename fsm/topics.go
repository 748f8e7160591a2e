package fsm

import "github.com/keelmq/keelmq/remoting"

// PutTopic creates a topic or changes its settings.
type PutTopic struct {
	Config remoting.TopicConfig `json:"config"`
	// IfAbsent leaves an existing topic as it is.
	IfAbsent bool `json:"ifAbsent,omitempty"`
}

func (PutTopic) kind() kind { return kindPutTopic }

func (c PutTopic) apply(a *applier) Outcome {
	topic := a.Topics[c.Config.Name]
	if topic == nil {
		topic = &Topic{}
		a.Topics[c.Config.Name] = topic
	} else if c.IfAbsent || topic.Config == c.Config {
		return Unchanged
	}
	topic.Config = c.Config
	for len(topic.Queues) < int(max(c.Config.ReadQueues, c.Config.WriteQueues)) {
		a.Queues, a.QueuesMade = a.Queues+1, a.QueuesMade+1
		topic.Queues = append(topic.Queues, &Queue{ID: a.QueuesMade, Created: a.Index})
	}
	a.topicsChanged()
	return Done
}

// DeleteTopic removes a topic, its messages, and every group's place in it.
type DeleteTopic struct {
	Name string `json:"name"`
}

func (DeleteTopic) kind() kind { return kindDeleteTopic }

func (c DeleteTopic) apply(a *applier) Outcome {
	topic := a.Topics[c.Name]
	if topic == nil {
		return Unchanged
	}
	for _, q := range topic.Queues {
		q.notify()
	}
	a.Queues -= len(topic.Queues)
	delete(a.Topics, c.Name)
	for _, group := range a.Groups {
		delete(group.Offsets, c.Name)
		delete(group.Locks, c.Name)
		group.endResets(c.Name)
		if _, subscribed := group.Subscription(c.Name, ""); !subscribed {
			delete(group.Since, c.Name)
		}
	}
	a.topicsChanged()
	return Done
}

func (a *applier) topicsChanged() {
	a.TopicsVersion.Timestamp = a.Time
	a.TopicsVersion.Counter++
	a.Routes.Changed = a.Index
}

// TopicTable returns every topic's settings.
func (s *State) TopicTable() remoting.TopicTable {
	table := remoting.TopicTable{Topics: make(map[string]remoting.TopicConfig, len(s.Topics)), Version: s.TopicsVersion}
	for name, topic := range s.Topics {
		table.Topics[name] = topic.Config
	}
	return table
}
