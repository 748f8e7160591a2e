package fsm

import (
	"maps"
	"slices"
)

// Queries about consumer groups. A Member is replaced and never changed, so its copies share its subscriptions.

// noGroup stands in for a group that does not exist. It is only read.
var noGroup = &Group{}

func (s *replicaState) groupOrNone(name string) *Group {
	if g := s.Groups[name]; g != nil {
		return g
	}
	return noGroup
}

// GroupStatus is a group's settings, which are the defaults if it does not exist.
type GroupStatus struct {
	Settings GroupSettings
	// Deleted is Group.Deleted.
	Exists, Deleted bool
}

func (g *Group) status(name string) GroupStatus {
	if g != noGroup {
		return GroupStatus{Settings: g.Config, Exists: true, Deleted: g.Deleted}
	}
	return GroupStatus{Settings: DefaultGroupSettings(name)}
}

// GroupStatus describes a group, whether or not it exists.
func (r *Replica) GroupStatus(name string) GroupStatus {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.state.groupOrNone(name).status(name)
}

// AllGroups returns the names of all groups, deleted ones too, in no order.
func (r *Replica) AllGroups() []string {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.AppendSeq(make([]string, 0, len(r.state.Groups)), maps.Keys(r.state.Groups))
}

// GroupsWithMembers returns the names of the groups that have live consumers, in no order.
func (r *Replica) GroupsWithMembers() (names []string) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for name, g := range r.state.Groups {
		if len(g.Members) > 0 {
			names = append(names, name)
		}
	}
	return names
}

// MemberIDs returns the client IDs of a group's members, sorted.
func (r *Replica) MemberIDs(group string) []string {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Clone(r.state.groupOrNone(group).Roster().IDs)
}

// MembersOf returns a group's members, sorted by client ID.
func (r *Replica) MembersOf(group string) []Member {
	r.mu.RLock()
	defer r.mu.RUnlock()
	g := r.state.groupOrNone(group)
	members := make([]Member, 0, len(g.Members))
	for _, id := range g.Roster().IDs {
		members = append(members, *g.Members[id])
	}
	return members
}

// Member returns one of a group's members.
func (r *Replica) Member(group, clientID string) (member Member, found bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if m := r.state.groupOrNone(group).Members[clientID]; m != nil {
		return *m, true
	}
	return member, false
}

// OtherMember returns any of a group's members but the one named.
func (r *Replica) OtherMember(group, clientID string) (member Member, found bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for id, m := range r.state.groupOrNone(group).Members {
		if id != clientID {
			return *m, true
		}
	}
	return member, false
}

// LiveFilterServers returns the addresses of the registered filter servers.
func (r *Replica) LiveFilterServers() []string {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Clone(r.state.Routes.FilterServers)
}

// LockStatus is a group's lock on a queue.
type LockStatus struct {
	Queue QueueName
	// Holder is empty if the lock is free.
	Holder string
	// Renewed is the entry that last granted it.
	Renewed uint64
	// TopicLocked says that the group has a lock on some queue of the topic.
	TopicLocked bool
}

// Locks describes a group's locks on those of some queues that exist.
func (r *Replica) Locks(group string, queues []QueueName) (locks []LockStatus) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	g := r.state.groupOrNone(group)
	for _, q := range queues {
		if r.state.Queue(q.Topic, q.QueueID) != nil {
			held := g.Locks[q.Topic]
			locks = append(locks, LockStatus{Queue: q, Holder: held[q.QueueID].ClientID, Renewed: held[q.QueueID].Renewed, TopicLocked: held != nil})
		}
	}
	return locks
}

// NewToGroup reports whether a group has yet to use a topic, and in how many of the given queues it has no offset.
func (r *Replica) NewToGroup(group, topic string, queues ...int32) (newTopic bool, newOffsets int) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	g := r.state.groupOrNone(group)
	for _, queue := range queues {
		if _, stored := g.Offsets[topic][queue]; !stored {
			newOffsets++
		}
	}
	return g.Since[topic] == 0, newOffsets
}

// GroupContents lists what a group holds besides its members, so that its memory can be estimated.
type GroupContents struct {
	// Topics has a topic once for each of the group's tables that it is in.
	Topics []string
	// Offsets counts those of all tables.
	Offsets int
	// Readers and LockHolders are client IDs, one for each Reader and each lock.
	Readers, LockHolders []string
}

// GroupContents returns what a group holds.
func (r *Replica) GroupContents(group string) (c GroupContents) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	g := r.state.groupOrNone(group)
	c.Topics = slices.Collect(maps.Keys(g.Since))
	for _, offsets := range g.Offsets {
		c.Offsets += len(offsets)
	}
	for topic, renewal := range g.Renewals {
		c.Topics, c.Offsets = append(c.Topics, topic), c.Offsets+len(renewal.Starts)
		for _, reader := range renewal.Readers {
			c.Readers, c.Offsets = append(c.Readers, reader.ClientID), c.Offsets+len(reader.Queues)
		}
	}
	for topic, locks := range g.Locks {
		c.Topics = append(c.Topics, topic)
		for _, holder := range locks {
			c.LockHolders = append(c.LockHolders, holder.ClientID)
		}
	}
	return c
}
