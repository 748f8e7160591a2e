package fsm

import (
	"slices"
	"sync/atomic"
)

// Group is a consumer group. It outlives its members.
type Group struct {
	Config GroupSettings `json:"config"`
	// Deleted marks a group that is kept only for its offsets or members, and must be created before its next use.
	Deleted bool `json:"deleted,omitempty"`
	// Members is by client ID.
	Members map[string]*Member `json:"members"`
	// Since is, by topic, the index of the entry at which the group first used it.
	Since map[string]uint64 `json:"since"`
	// Offsets is the next offset to consume, by topic and queue.
	Offsets map[string]map[int32]int64 `json:"offsets"`
	// Locks is by topic and queue.
	Locks map[string]map[int32]Holder `json:"locks"`
	// Resets is, by topic and queue, the index of a reset that the members have yet
	// to follow. Until then their commits are ignored. It is nil if there is none.
	Resets map[string]map[int32]uint64 `json:"resets,omitempty"`
	// Renewals is by topic, for those that may have had an earlier life.
	Renewals map[string]*Renewal `json:"renewals,omitempty"`
	// Popped is by topic and queue, for those that it consumes by POP: see pop.go.
	Popped map[string]map[int32]*popTable `json:"popped,omitempty"`
	// Modes is by topic, for those whose mode is not the default.
	Modes map[string]ConsumeMode `json:"modes,omitempty"`

	roster atomic.Pointer[Roster] // nil until asked for

	generation uint64
	// copiedTopics is the topics in which it shares nothing with a snapshot. Nil means all.
	copiedTopics map[string]bool
}

// Member is a live consumer.
type Member struct {
	Client   Client   `json:"client"`
	Consumer Consumer `json:"consumer"`
	// Token says under which account it joined: see acl.Caller.
	Token string `json:"stamp,omitempty"`
}

// SameConsumer reports whether m already is as a heartbeat describes it.
func (m *Member) SameConsumer(other *Consumer) bool {
	c := &m.Consumer
	return c.ConsumeType == other.ConsumeType && c.MessageModel == other.MessageModel &&
		c.ConsumeFrom == other.ConsumeFrom && slices.Equal(c.Subscriptions, other.Subscriptions)
}

// Subscription returns the member's subscription to a topic.
func (m *Member) Subscription(topic string) (Subscription, bool) {
	for _, sub := range m.Consumer.Subscriptions {
		if sub.Topic == topic {
			return sub, true
		}
	}
	return Subscription{}, false
}

// Subscription returns a member's subscription to a topic or, failing that, the
// group's newest.
func (g *Group) Subscription(topic, clientID string) (newest Subscription, found bool) {
	if member := g.Members[clientID]; member != nil {
		if sub, ok := member.Subscription(topic); ok {
			return sub, true
		}
	}
	for _, member := range g.Members {
		if sub, ok := member.Subscription(topic); ok && (!found || sub.Version > newest.Version) {
			newest, found = sub, true
		}
	}
	return newest, found
}

func newGroup(name string, generation uint64) *Group {
	return &Group{
		Config:     DefaultGroupSettings(name),
		Members:    map[string]*Member{},
		Since:      map[string]uint64{},
		Offsets:    map[string]map[int32]int64{},
		Locks:      map[string]map[int32]Holder{},
		generation: generation,
	}
}

func (a *applier) uses(g *Group, topic string) {
	if g.Since[topic] == 0 {
		g.Since[topic] = a.Index
	}
}

// PutGroup creates a group or changes its settings.
type PutGroup struct {
	Config GroupSettings `json:"config"`
}

func (PutGroup) kind() kind { return kindPutGroup }

func (c PutGroup) apply(a *applier) Outcome {
	g := a.group(c.Config.Name)
	g.Config, g.Deleted = c.Config, false
	return Done
}

// DeleteGroup forgets a group's settings and, if asked, its offsets. Live
// members stay, as their next heartbeat would bring them back anyway.
type DeleteGroup struct {
	Name    string `json:"name"`
	Offsets bool   `json:"offsets,omitempty"`
	// Mark sets Group.Deleted, for a broker that does not create groups on first use.
	Mark bool `json:"mark,omitempty"`
}

func (DeleteGroup) kind() kind { return kindDeleteGroup }

func (c DeleteGroup) apply(a *applier) Outcome {
	if a.Groups[c.Name] == nil {
		return Unchanged
	}
	g := a.group(c.Name)
	g.Config, g.Deleted, g.Modes = DefaultGroupSettings(c.Name), c.Mark, nil
	if c.Offsets {
		for topic := range g.Popped {
			a.endPop(g, topic)
		}
		clear(g.Offsets)
		g.Resets = nil
	}
	if len(g.Offsets) == 0 && len(g.Members) == 0 {
		delete(a.Groups, c.Name)
	}
	return Done
}

// Join adds a member to a group, or updates it. Its outcome is Done only if the
// group must divide its queues anew.
type Join struct {
	Member Member `json:"member"`
}

func (Join) kind() kind { return kindJoin }

func (c Join) apply(a *applier) Outcome {
	g, subscriptions := a.group(c.Member.Consumer.Group), c.Member.Consumer.Subscriptions
	before := g.Members[c.Member.Client.ClientID]
	g.Members[c.Member.Client.ClientID] = &c.Member
	if before == nil || !before.Consumer.sameRoster(&c.Member.Consumer) {
		g.roster.Store(nil)
	}
	for _, sub := range subscriptions {
		a.uses(g, sub.Topic)
	}
	sameTopic := func(a, b Subscription) bool { return a.Topic == b.Topic }
	return doneIf(before == nil || !slices.EqualFunc(before.Consumer.Subscriptions, subscriptions, sameTopic))
}

// Leave removes a member from a group.
type Leave struct {
	Group    string `json:"group"`
	ClientID string `json:"clientId"`
}

func (Leave) kind() kind { return kindLeave }

func (c Leave) apply(a *applier) Outcome {
	g := a.Groups[c.Group]
	if g == nil || g.Members[c.ClientID] == nil {
		return Unchanged
	}
	g = a.group(c.Group)
	g.roster.Store(nil)
	delete(g.Members, c.ClientID)
	if len(g.Members) == 0 {
		g.Resets = nil
	}
	return Done
}

// CommitOffset adds the command that stores a group's next offset in a queue.
// The names must be valid.
func (c Commands) CommitOffset(group, topic string, queue int32, offset int64) Commands {
	c, start := c.begin(kindOffset)
	c = be.AppendUint64(be.AppendUint64(c, uint64(queue)), uint64(offset))
	c = append(be.AppendUint64(c, uint64(len(group))), group...)
	return append(c, topic...).end(start)
}

func (a *applier) commitOffset(payload []byte) (Result, error) {
	var queue, offset, groupLength int64
	names, err := readNumbers(payload, &queue, &offset, &groupLength)
	if err != nil || uint64(groupLength) > uint64(len(names)) {
		return Result{}, errBadFrames
	}
	topic := string(names[groupLength:])
	q := a.Queue(topic, int32(queue))
	if q == nil {
		return Result{Outcome: NoQueue}, nil
	}
	g := a.groupIn(string(names[:groupLength]), topic)
	if g.Resets[topic][int32(queue)] != 0 {
		return Result{Outcome: Unchanged}, nil
	}
	// The leader checks the end too, but the topic may have been made anew since.
	if g.Renewals[topic] != nil && offset > q.Max {
		return Result{Outcome: NoQueue}, nil
	}
	if g.Popped[topic][int32(queue)] != nil {
		at := GroupQueue{Group: string(names[:groupLength]), Topic: topic, Queue: int32(queue)}
		return Result{Outcome: a.commitPopped(g, at, offset)}, nil
	}
	a.setOffset(g, topic, int32(queue), offset)
	return Result{}, nil
}

func (a *applier) setOffset(g *Group, topic string, queue int32, offset int64) {
	if g.Offsets[topic] == nil {
		g.Offsets[topic] = map[int32]int64{}
		a.uses(g, topic)
	}
	g.Offsets[topic][queue] = offset
}

// ResetOffsets moves a group in some of a topic's queues, whatever its members hold in memory.
type ResetOffsets struct {
	Group   string          `json:"group"`
	Topic   string          `json:"topic"`
	Offsets map[int32]int64 `json:"offsets"`
}

func (ResetOffsets) kind() kind { return kindResetOffsets }

func (c ResetOffsets) apply(a *applier) Outcome {
	g, online := a.groupIn(c.Group, c.Topic), false
	for _, member := range g.Members {
		online = online || member.Consumer.MessageModel != Broadcasting
	}
	for id, offset := range c.Offsets {
		q := a.Queue(c.Topic, id)
		if q == nil {
			continue
		}
		a.setOffset(g, c.Topic, id, offset)
		a.resetPop(g, c.Topic, id, offset)
		if !online {
			continue
		}
		put(&g.Resets, c.Topic, id, a.Index)
		q.notify() // held pulls must hear of it
	}
	return Done
}

// FinishReset says that a queue's consumer has followed the reset at Index.
type FinishReset struct {
	Group string `json:"group"`
	Topic string `json:"topic"`
	Queue int32  `json:"queue"`
	Index uint64 `json:"index"`
}

func (FinishReset) kind() kind { return kindFinishReset }

func (c FinishReset) apply(a *applier) Outcome {
	g := a.Groups[c.Group]
	if g == nil || g.Resets[c.Topic][c.Queue] != c.Index {
		return Unchanged
	}
	g = a.groupIn(c.Group, c.Topic)
	delete(g.Resets[c.Topic], c.Queue)
	if len(g.Resets[c.Topic]) == 0 {
		g.endResets(c.Topic)
	}
	return Done
}

func (g *Group) endResets(topic string) {
	delete(g.Resets, topic)
	if len(g.Resets) == 0 {
		g.Resets = nil
	}
}
