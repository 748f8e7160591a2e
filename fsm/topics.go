package fsm

// Limits that Commit enforces, so that requests in flight cannot pass them together.
const (
	MaxTopics = 100_000
	MaxQueues = 200_000
)

// hasRoomFor reports whether a topic's settings keep the state within those limits.
func (s *replicaState) hasRoomFor(config TopicSettings) bool {
	topics, queues := len(s.Topics)+1, s.Queues+int(max(config.ReadQueues, config.WriteQueues))
	if topic := s.Topics[config.Name]; topic != nil {
		topics, queues = topics-1, queues-len(topic.Queues)
	}
	return topics <= MaxTopics && queues <= MaxQueues
}

// PutTopic creates a topic or changes its settings. Its outcome is NoQueue if
// there is no room for that.
type PutTopic struct {
	Config TopicSettings `json:"config"`
	// IfAbsent leaves an existing topic as it is.
	IfAbsent bool `json:"ifAbsent,omitempty"`
}

func (PutTopic) kind() kind { return kindPutTopic }

func (c PutTopic) apply(a *applier) Outcome {
	topic := a.Topics[c.Config.Name]
	switch {
	case topic != nil && (c.IfAbsent || topic.Config.Equal(c.Config)):
		return Unchanged
	case !a.hasRoomFor(c.Config):
		return NoQueue
	case topic == nil:
		a.Topics[c.Config.Name] = &Topic{generation: a.generation}
	}
	topic = a.topic(c.Config.Name)
	topic.Config = c.Config
	for len(topic.Queues) < int(max(c.Config.ReadQueues, c.Config.WriteQueues)) {
		a.Queues, a.QueuesMade = a.Queues+1, a.QueuesMade+1
		topic.Queues = append(topic.Queues, &Queue{ID: a.QueuesMade, Created: a.Index})
	}
	topic.shareWake()
	a.topicsChanged()
	return Done
}

// Readable returns how many queues consumers are to read. Those that were taken away by
// lowering the counts stay readable for as long as they hold messages.
func (t *Topic) Readable() int32 {
	for count := int32(len(t.Queues)); count > max(t.Config.ReadQueues, t.Config.WriteQueues); count-- {
		if q := t.Queues[count-1]; q.Min < q.Max {
			return count
		}
	}
	return t.Config.ReadQueues
}

// inUse returns how many queues are read or written.
func (t *Topic) inUse() int32 { return max(t.Readable(), t.Config.WriteQueues) }

// DeleteTopic removes a topic, its messages, pending or not, and every group's progress in it.
type DeleteTopic struct {
	Name string `json:"name"`
	// Remember has the groups remember that they used it. Format 1 did not.
	Remember bool `json:"remember,omitempty"`
}

func (DeleteTopic) kind() kind { return kindDeleteTopic }

func (c DeleteTopic) apply(a *applier) Outcome {
	topic := a.Topics[c.Name]
	if topic == nil {
		return Unchanged
	}
	if c.Remember {
		a.outliveTopic(c.Name)
	}
	for _, q := range topic.Queues {
		q.notify()
	}
	a.dropPending(topic)
	a.Queues -= len(topic.Queues)
	delete(a.Topics, c.Name)
	for name, group := range a.Groups {
		if group.Since[c.Name] == 0 && group.Offsets[c.Name] == nil && group.Locks[c.Name] == nil {
			continue
		}
		group = a.group(name)
		delete(group.Offsets, c.Name)
		delete(group.Locks, c.Name)
		delete(group.Modes, c.Name)
		a.endPop(group, c.Name)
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

// topicTable returns every topic's settings.
func (s *replicaState) topicTable() map[string]TopicSettings {
	table := make(map[string]TopicSettings, len(s.Topics))
	for name, topic := range s.Topics {
		table[name] = topic.Config
	}
	return table
}
