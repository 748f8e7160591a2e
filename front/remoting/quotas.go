package remotingfront

import (
	"errors"
	"slices"
	"strconv"

	"github.com/keelmq/keelmq/broker/quotas"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/memory"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// The memory of each part of the state, without its text and with the copies that a
// checkpoint makes. TestQuotasCoverWhatTheStateTakes holds them to that.
const (
	groupMemory = 2400
	// useMemory is for each topic that a group has used.
	useMemory, offsetMemory, lockMemory = 800, 150, 300
	memberMemory, subscriptionMemory    = 1400, 400
	// presenceMemory is for a client in one group on one connection.
	presenceMemory = 900
	// usualClientID is the least that a lock's holder is charged for, so that a lock can change hands at a limit.
	usualClientID = 4 * 64
)

// stateQuotas is those of one leadership.
type stateQuotas struct{ groups, members, presences *quotas.Quota }

func (l *leader) newQuotas() *stateQuotas {
	// The ceilings keep checkpoints and the leader's scans quick on a large machine.
	part := func(parts, ceiling int64, what, advice string, count func(func(string, int))) *quotas.Quota {
		return &quotas.Quota{Limit: min(l.room.memory/parts, ceiling), What: what, Advice: advice, Count: count, Settle: l.lead.Barrier}
	}
	inState := func(count func(*fsm.State, func(string, int))) func(func(string, int)) {
		return func(visit func(string, int)) { l.replica.View(func(s *fsm.State) { count(s, visit) }) }
	}
	return &stateQuotas{
		groups:    part(8, 768<<20, "consumer groups, offsets and locks", "delete groups that are not used", inState(countGroups)),
		members:   part(16, 512<<20, "live consumers and subscriptions", "stop consumers that are not needed", inState(countMembers)),
		presences: part(16, 512<<20, "live producers and consumers", "stop clients that are not needed", l.countPresences),
	}
}

func sizeOfGroup(name string) int { return groupMemory + 2*memory.OfText(name) }
func sizeOfUse(topic string) int  { return useMemory + 2*memory.OfText(topic) }

func sizeOfLock(clientID string) int { return lockMemory + max(memory.OfText(clientID), usualClientID) }

func sizeOfReader(clientID string, queues int) int {
	return useMemory + memory.OfText(clientID) + queues*offsetMemory
}

func countGroups(s *fsm.State, visit func(string, int)) {
	for name, g := range s.Groups {
		size := sizeOfGroup(name)
		for topic := range g.Since {
			size += sizeOfUse(topic)
		}
		for _, offsets := range g.Offsets {
			size += len(offsets) * offsetMemory
		}
		for topic, renewal := range g.Renewals {
			size += sizeOfUse(topic) + len(renewal.Starts)*offsetMemory
			for _, reader := range renewal.Readers {
				size += sizeOfReader(reader.ClientID, len(reader.Queues))
			}
		}
		for topic, locks := range g.Locks {
			size += sizeOfUse(topic)
			for _, holder := range locks {
				size += sizeOfLock(holder.ClientID)
			}
		}
		visit(name, size)
	}
}

// roomInGroup refuses to create a group, or to let it grow, beyond the quota. growth is
// given an empty group if there is none yet. What adds nothing is never refused.
func (s *session) roomInGroup(name string, growth func(*fsm.Group) int) error {
	size, exists := 0, false
	s.replica.View(func(state *fsm.State) { size, exists = growth(groupOrEmpty(state, name)), state.Groups[name] != nil })
	if exists {
		return s.quotas.groups.Take(s.latest(), name, size)
	}
	err := s.quotas.groups.Take(s.latest(), name, sizeOfGroup(name)+size)
	if refusal, refused := errors.AsType[*message.Error](err); refused && refusal.Kind == message.Forbidden {
		refusal.Kind = message.NoGroup
	}
	return err
}

// roomForOffsets is roomInGroup for a group's offsets in some of a topic's queues.
func (s *session) roomForOffsets(group, topic string, queues ...int32) error {
	return s.roomInGroup(group, func(g *fsm.Group) (size int) {
		if g.Since[topic] == 0 {
			size = sizeOfUse(topic)
		}
		for _, queue := range queues {
			if _, stored := g.Offsets[topic][queue]; !stored {
				size += offsetMemory
			}
		}
		return size
	})
}

// lockGrowth is what a client's lock on a queue would add to a group's other locks in that topic.
func lockGrowth(g *fsm.Group, q remoting.Queue, clientID string) int {
	holder, held := g.Locks[q.Topic][q.QueueID]
	if !held {
		return sizeOfLock(clientID)
	}
	return max(sizeOfLock(clientID)-sizeOfLock(holder.ClientID), 0)
}

// roomForLocks is roomInGroup for a request whose queues are sorted.
func (s *session) roomForLocks(body remoting.LockRequest) error {
	return s.roomInGroup(body.Group, func(g *fsm.Group) (size int) {
		for i, q := range body.Queues {
			if g.Locks[q.Topic] == nil && (i == 0 || body.Queues[i-1].Topic != q.Topic) {
				size += sizeOfUse(q.Topic)
			}
			size += lockGrowth(g, q, body.ClientID)
		}
		return size
	})
}

// sizeOfMember is zero for nil.
func sizeOfMember(m *fsm.Member) int {
	if m == nil {
		return 0
	}
	c := &m.Consumer
	size := memberMemory + memory.OfText(m.Client.ClientID, m.Client.ClientID, m.Token, c.Group, c.ConsumeType, c.MessageModel, c.ConsumeFrom)
	for _, sub := range c.Subscriptions {
		size += subscriptionMemory + memory.OfText(sub.Topic, sub.Expression, sub.Type)
	}
	return size
}

func countMembers(s *fsm.State, visit func(string, int)) {
	for name, g := range s.Groups {
		size := 0
		for _, member := range g.Members {
			size += sizeOfMember(member)
		}
		visit(name, size)
	}
}

// roomForMember refuses a consumer beyond a quota. One that asks for no more than it has is never refused.
func (s *session) roomForMember(m *fsm.Member) error {
	for _, sub := range m.Consumer.Subscriptions {
		if len(sub.Topic) > maxForeignName {
			return message.CheckTopic(sub.Topic)
		}
	}
	group, size := m.Consumer.Group, sizeOfMember(m)
	err := s.roomInGroup(group, func(g *fsm.Group) (uses int) {
		size -= sizeOfMember(g.Members[m.Client.ClientID])
		for _, sub := range m.Consumer.Subscriptions {
			if g.Since[sub.Topic] == 0 {
				uses += sizeOfUse(sub.Topic)
			}
		}
		return uses
	})
	if err == nil {
		err = s.quotas.members.Take(s.latest(), group, size)
	}
	if err == nil {
		err = s.roomForPresence(memberKey{consumer, group, m.Client.ClientID})
	}
	if err == nil {
		err = s.roomForGroupOfConnection(group)
	}
	return err
}

// roomForGroupOfConnection is for what a session keeps of each group that it has been in.
func (s *session) roomForGroupOfConnection(group string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, known := s.clientIDs[group]; known || s.notes.Take(noteMemory+len(group)+maxClientID) {
		return nil
	}
	return message.Errorf(message.Forbidden, "the node has no memory for more consumer groups of this connection, which has been in %d", len(s.clientIDs))
}

func sizeOfPresence(key memberKey) int { return presenceMemory + 2*(len(key.group)+len(key.clientID)) }

// countPresences names each session by its number. What has lost its connection has no name.
func (l *leader) countPresences(visit func(string, int)) {
	l.live.mu.Lock()
	defer l.live.mu.Unlock()
	sizes, unconnected := map[*session]int{}, 0
	for key := range l.live.clients.Keys() {
		sessions := l.live.clients.Conns(key)
		for _, s := range sessions {
			sizes[s] += sizeOfPresence(key)
		}
		if len(sessions) == 0 {
			unconnected += sizeOfPresence(key)
		}
	}
	visit("", unconnected)
	for s, size := range sizes {
		visit(strconv.FormatInt(s.born, 10), size)
	}
}

// roomForPresence refuses a producer or a consumer that is new on this connection, beyond the quota.
// The caller must not hold the liveness lock.
func (s *session) roomForPresence(key memberKey) error {
	s.live.mu.Lock()
	sessions := s.live.clients.Conns(key)
	// One that only returns after a change of leader has been counted.
	known := slices.Contains(sessions, s) || len(sessions) == 0 && s.live.clients.Has(key)
	s.live.mu.Unlock()
	if known {
		return nil
	}
	return s.quotas.presences.Take(s.latest(), strconv.FormatInt(s.born, 10), sizeOfPresence(key))
}
