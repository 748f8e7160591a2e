package fsm

import (
	"maps"
	"slices"
)

// A snapshot is a state that no longer changes, so it is read with no lock. It shares
// its topics and groups with the live state, which copies each before it next changes
// it. So commands reach a topic or a group that they change only through topic, group
// and groupIn.

// snapshot returns the state as of the last entry applied, for work that grows with it.
func (r *Replica) snapshot() *replicaState {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.state.freeze()
}

// freeze copies a pointer for each topic and each group, and nothing for a queue,
// an offset, a member, a route or a pending record.
func (s *replicaState) freeze() *replicaState {
	frozen := *s
	s.generation++
	frozen.Sealed = slices.Clone(s.Sealed)
	frozen.Topics, frozen.Groups = maps.Clone(s.Topics), maps.Clone(s.Groups)
	frozen.Restoration.Ends = maps.Clone(s.Restoration.Ends)
	frozen.Producers.Current = maps.Clone(s.Producers.Current)
	frozen.Pending = s.Pending.clone()
	return &frozen
}

// topic returns a topic that may be changed, with its queues, or nil.
func (a *applier) topic(name string) *Topic {
	shared := a.Topics[name]
	if shared == nil || shared.generation == a.generation {
		return shared
	}
	own := &Topic{Config: shared.Config, Queues: slices.Clone(shared.Queues), generation: a.generation}
	queues := make([]Queue, len(shared.Queues))
	for i, q := range shared.Queues {
		queues[i] = Queue{ID: q.ID, Min: q.Min, Max: q.Max, Created: q.Created, topicWake: q.topicWake}
		queues[i].wake.Store(q.wake.Load())
		own.Queues[i] = &queues[i]
	}
	// The name may point into an entry, so it must not become the key.
	a.Topics[own.Config.Name] = own
	return own
}

// group returns a group whose settings, members and maps may be changed, but not what
// those maps hold for a topic. It creates the group if need be.
func (a *applier) group(name string) *Group {
	shared := a.Groups[name]
	if shared == nil {
		a.Groups[name] = newGroup(name, a.generation)
		return a.Groups[name]
	}
	if shared.generation == a.generation {
		return shared
	}
	own := shared.storedFields()
	own.Members, own.Since, own.Offsets = maps.Clone(own.Members), maps.Clone(own.Since), maps.Clone(own.Offsets)
	own.Locks, own.Resets, own.Renewals = maps.Clone(own.Locks), maps.Clone(own.Resets), maps.Clone(own.Renewals)
	own.Popped, own.Modes = maps.Clone(own.Popped), maps.Clone(own.Modes)
	own.generation, own.copiedTopics = a.generation, map[string]bool{}
	own.roster.Store(shared.roster.Load())
	a.Groups[name] = own
	return own
}

// storedFields returns a copy that shares its maps with g.
func (g *Group) storedFields() *Group {
	return &Group{
		Config: g.Config, Deleted: g.Deleted, Members: g.Members, Since: g.Since,
		Offsets: g.Offsets, Locks: g.Locks, Resets: g.Resets, Renewals: g.Renewals, Popped: g.Popped, Modes: g.Modes,
	}
}

// groupIn is group for a command that also changes the group's offsets, locks, resets,
// cursors or renewal in a topic.
func (a *applier) groupIn(name, topic string) *Group {
	g := a.group(name)
	if g.copiedTopics == nil || g.copiedTopics[topic] {
		return g
	}
	g.copiedTopics[topic] = true
	unshare(g.Offsets, topic)
	unshare(g.Locks, topic)
	unshare(g.Resets, topic)
	unshare(g.Popped, topic)
	if renewal := g.Renewals[topic]; renewal != nil {
		g.Renewals[topic] = renewal.clone()
	}
	return g
}

func unshare[V any](byTopic map[string]map[int32]V, topic string) {
	if queues := byTopic[topic]; queues != nil {
		byTopic[topic] = maps.Clone(queues)
	}
}

func (r *Renewal) clone() *Renewal {
	c := &Renewal{Earlier: r.Earlier, Starts: maps.Clone(r.Starts), Readers: slices.Clone(r.Readers)}
	for i := range c.Readers {
		c.Readers[i].Queues = maps.Clone(c.Readers[i].Queues)
	}
	return c
}
