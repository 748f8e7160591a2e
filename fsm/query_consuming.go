package fsm

// Queries for pulls and for a group's offsets. Each takes the lock once, and allocates nothing.

// GroupQueue names a group's part in one queue.
type GroupQueue struct {
	Group, Topic string
	Queue        int32
}

// Extent is the offsets that a queue holds in its present life: from Min up to, but not including, Max.
type Extent struct {
	Min, Max int64
	Life     Life
}

// Exists tells a queue's extent from the zero value, which stands for no queue.
func (e Extent) Exists() bool { return e.Life != Life{} }

func (s *replicaState) extent(q *Queue) Extent {
	if q == nil {
		return Extent{}
	}
	return Extent{Min: q.Min, Max: q.Max, Life: s.lifeOf(q)}
}

// Extent returns a queue's extent.
func (r *Replica) Extent(topic string, queue int32) Extent {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.state.extent(r.state.Queue(topic, queue))
}

// GroupOffset is what is stored of a group's offset in a queue.
type GroupOffset struct {
	Offset int64
	Stored bool
	// Reset, unless zero, is the index of a reset to Offset that the members have yet to follow.
	Reset uint64
}

func (g *Group) storedOffset(topic string, queue int32) (offset int64, ok bool) {
	offset, ok = g.Offsets[topic][queue]
	return offset, ok
}

// GroupOffset returns a group's offset in a queue.
func (r *Replica) GroupOffset(at GroupQueue) (o GroupOffset) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	g := r.state.groupOrNone(at.Group)
	o.Offset, o.Stored = g.storedOffset(at.Topic, at.Queue)
	o.Reset = g.Resets[at.Topic][at.Queue]
	return o
}

// PullTerms is all that decides whether a member may pull from a queue, and what it gets.
type PullTerms struct {
	Group       GroupStatus
	TopicExists bool
	TopicPerm   int32
	// Readable is how many of the topic's queues can be read. If the queue is one of them, it may be less.
	Readable     int32
	Broadcasting bool
	// Subscription is the member's or, failing that, the group's newest.
	Subscription Subscription
	Subscribed   bool
	// Filters is the topic's entry in Roster.Filters, and MembersFilter this member's among them.
	// They are set only for a consumer that does not broadcast.
	Filters       []Filter
	MembersFilter Filter
	// Reset is filled in only while one is pending.
	Reset GroupOffset
	// Popped says that POP consumers may have acknowledged messages beyond the group's offset.
	Popped bool
}

// PullTerms returns the terms of a member's pull. It looks for a subscription only if asked to.
func (r *Replica) PullTerms(at GroupQueue, clientID string, withSubscription bool) (t PullTerms) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	g := r.state.groupOrNone(at.Group)
	t.Group = g.status(at.Group)
	if topic := r.state.Topics[at.Topic]; topic != nil {
		t.TopicExists, t.TopicPerm, t.Readable = true, topic.Config.Perm, topic.Config.ReadQueues
		if at.Queue < 0 || at.Queue >= t.Readable {
			t.Readable = topic.Readable()
		}
	}
	member := g.Members[clientID]
	if t.Broadcasting = member != nil && member.Consumer.MessageModel == Broadcasting; !t.Broadcasting {
		t.Filters = g.Roster().Filters[at.Topic]
	}
	if t.Filters != nil && member != nil {
		if sub, subscribed := member.Subscription(at.Topic); subscribed {
			t.MembersFilter = sub.filter()
		}
	}
	if table := g.Popped[at.Topic][at.Queue]; table != nil {
		t.Popped = table.next > g.Offsets[at.Topic][at.Queue]
	}
	if withSubscription {
		t.Subscription, t.Subscribed = g.Subscription(at.Topic, clientID)
	}
	if reset := g.Resets[at.Topic][at.Queue]; reset != 0 {
		t.Reset = GroupOffset{Offset: g.Offsets[at.Topic][at.Queue], Stored: true, Reset: reset}
	}
	return t
}

// Lives is whether a group may have read a queue in an earlier life.
type Lives struct {
	Extent
	GroupExists bool
	// UsedEarlier is Renewal.Earlier. Restored says that the log has been restored or recovered.
	UsedEarlier, Restored bool
}

func (s *replicaState) lives(g *Group, q *Queue, topic string) Lives {
	renewal := g.Renewals[topic]
	return Lives{Extent: s.extent(q), GroupExists: g != noGroup, UsedEarlier: renewal != nil && renewal.Earlier, Restored: s.Restoration.Index != 0}
}

// Lives is the part of History that every pull needs.
func (r *Replica) Lives(at GroupQueue) Lives {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.state.lives(r.state.groupOrNone(at.Group), r.state.Queue(at.Topic, at.Queue), at.Topic)
}

// History is what is known of a group, and of one of its consumers, in a queue.
type History struct {
	Lives
	GroupOffset
	// StartOfLife is the first offset that may have meant another message to the group.
	StartOfLife int64
	// OlderThanQueue says that the group used the topic before the queue was made.
	OlderThanQueue bool
	// HasOffsets says that the group has an offset in some queue of the topic.
	HasOffsets, HasMembers bool
	// StartsByTime is Roster.StartsByTime.
	StartsByTime bool
	// Broadcasting and Push describe the consumer. Before its heartbeat, it is taken to be like the others.
	Broadcasting, Push bool
	// Followed says that some consumer has an offset of this life. Known says that this one has,
	// and KnownNameless that one without a client ID has.
	Followed, Known, KnownNameless bool
	// MovedFrom is what Reader.Queues has for a known consumer.
	MovedFrom int64
}

// History returns the zero value if there is no such queue.
func (r *Replica) History(at GroupQueue, clientID string) (h History) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	g, q := r.state.groupOrNone(at.Group), r.state.Queue(at.Topic, at.Queue)
	if q == nil {
		return h
	}
	renewal, roster := g.Renewals[at.Topic], g.Roster()
	h.Lives, h.StartOfLife = r.state.lives(g, q, at.Topic), r.state.StartOfLife(renewal, at.Queue, q)
	h.Offset, h.Stored = g.storedOffset(at.Topic, at.Queue)
	h.Reset = g.Resets[at.Topic][at.Queue]
	h.OlderThanQueue = g.Since[at.Topic] != 0 && g.Since[at.Topic] <= q.Created
	h.HasOffsets, h.HasMembers, h.StartsByTime = len(g.Offsets[at.Topic]) > 0, len(roster.IDs) > 0, roster.StartsByTime
	member := g.Members[clientID]
	if member == nil && h.HasMembers {
		member = g.Members[roster.IDs[0]]
	}
	if member != nil {
		h.Broadcasting, h.Push = member.Consumer.MessageModel == Broadcasting, member.Consumer.ConsumeType == ConsumePassively
	}
	h.Followed = renewal.Followed(at.Queue)
	h.MovedFrom, h.Known = renewal.Reader(clientID, at.Queue)
	_, h.KnownNameless = renewal.Reader("", at.Queue)
	return h
}

// HasOffsetBeyondEnd reports whether RewindOffsets would change anything.
func (r *Replica) HasOffsetBeyondEnd() bool { return r.snapshot().HasOffsetBeyondEnd() }
