package fsm

import "github.com/keelmq/keelmq/message"

// Topic returns a topic's settings.
func (r *Replica) Topic(name string) (settings TopicSettings, exists bool) {
	r.view(func(s *replicaState) {
		if topic := s.Topics[name]; topic != nil {
			settings, exists = topic.Config, true
		}
	})
	return settings, exists
}

// AllTopics returns every topic's settings by name, and the version of that table.
func (r *Replica) AllTopics() (map[string]TopicSettings, Version) {
	s := r.snapshot()
	return s.topicTable(), s.TopicsVersion
}

// QueuesInUse returns how many of a topic's queues are read or written.
func (r *Replica) QueuesInUse(name string) (count int32) {
	r.view(func(s *replicaState) {
		if topic := s.Topics[name]; topic != nil {
			count = topic.inUse()
		}
	})
	return count
}

// QueueCount returns how many queues the state keeps for a topic, in use or not.
func (r *Replica) QueueCount(name string) (count int, exists bool) {
	r.view(func(s *replicaState) {
		if topic := s.Topics[name]; topic != nil {
			count, exists = len(topic.Queues), true
		}
	})
	return count, exists
}

// QueueCounts returns the QueueCount of every topic.
func (r *Replica) QueueCounts() map[string]int {
	topics := r.snapshot().Topics
	counts := make(map[string]int, len(topics))
	for name, topic := range topics {
		counts[name] = len(topic.Queues)
	}
	return counts
}

// HasRoomForTopic reports whether Commit would accept these settings, by MaxTopics and MaxQueues.
func (r *Replica) HasRoomForTopic(settings TopicSettings) (hasRoom bool) {
	r.view(func(s *replicaState) { hasRoom = s.hasRoomFor(settings) })
	return hasRoom
}

// QueueHoldsMessages reports whether a queue has any message, and whether it has ever existed.
func (r *Replica) QueueHoldsMessages(topic string, id int32) (holds, existed bool) {
	r.view(func(s *replicaState) {
		if q := s.Queue(topic, id); q != nil {
			holds, existed = q.Min < q.Max, true
		}
	})
	return holds, existed
}

// IsServing reports whether the group has what clients need first: the template topic, and a node in the routes.
func (r *Replica) IsServing() (serving bool) {
	r.view(func(s *replicaState) { serving = s.Topics[message.TemplateTopic] != nil && len(s.Routes.Nodes) > 0 })
	return serving
}
