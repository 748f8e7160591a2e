package fsm

// Routes returns a snapshot of the name server's tables, which takes no time to make.
// The caller must not change it.
func (r *Replica) Routes() Routes {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.state.Routes
}

// RoutedTopic is one of this group's own topics, as routes show it.
type RoutedTopic struct {
	Settings TopicSettings
	// Readable is above Settings.ReadQueues while queues that were taken away hold messages.
	Readable int32
}

func (t *Topic) routed() RoutedTopic { return RoutedTopic{t.Config, t.Readable()} }

// RoutedTopic returns one of this group's own topics.
func (r *Replica) RoutedTopic(name string) (routed RoutedTopic, found bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if topic := r.state.Topics[name]; topic != nil {
		return topic.routed(), true
	}
	return routed, false
}

// RoutedTopics returns all of them, in no order, and the version of their settings.
func (r *Replica) RoutedTopics() ([]RoutedTopic, Version) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	all := make([]RoutedTopic, 0, len(r.state.Topics))
	for _, topic := range r.state.Topics {
		all = append(all, topic.routed())
	}
	return all, r.state.TopicsVersion
}

// RoutedVersion returns only that version.
func (r *Replica) RoutedVersion() Version {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.state.TopicsVersion
}
