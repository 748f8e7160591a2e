package groups

import (
	"errors"
	"slices"
	"strconv"

	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/quotas"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/housekeeping"
	"github.com/keelmq/keelmq/internal/memory"
	"github.com/keelmq/keelmq/message"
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

type groupQuotas struct{ groups, members, presences *quotas.Quota }

func (g *Groups) newQuotas() groupQuotas {
	return groupQuotas{
		groups: &quotas.Quota{
			Limit: g.opts.Memory.Groups, What: "consumer groups, offsets and locks", Advice: "delete groups that are not used",
			Count: func(visit func(string, int)) { CountGroups(g.replica, visit) }, Settle: g.lead.Barrier,
		},
		members: &quotas.Quota{
			Limit: g.opts.Memory.Members, What: "live consumers and subscriptions", Advice: "stop consumers that are not needed",
			Count: func(visit func(string, int)) { CountMembers(g.replica, visit) }, Settle: g.lead.Barrier,
		},
		presences: &quotas.Quota{
			Limit: g.opts.Memory.Presences, What: "live producers and consumers", Advice: "stop clients that are not needed",
			Count: g.countPresences, Settle: g.lead.Barrier,
		},
	}
}

func sizeOfGroup(name string) int      { return groupMemory + 2*memory.OfText(name) }
func sizeOfUse(topic string) int       { return useMemory + 2*memory.OfText(topic) }
func sizeOfReader(clientID string) int { return useMemory + memory.OfText(clientID) }
func sizeOfLock(clientID string) int   { return lockMemory + max(memory.OfText(clientID), usualClientID) }

func sizeOfPresence(key housekeeping.Client) int {
	return presenceMemory + 2*(len(key.Group)+len(key.ID))
}

func sizeOfMember(m *fsm.Member) int {
	c := &m.Consumer
	size := memberMemory + memory.OfText(m.Client.ClientID, m.Client.ClientID, m.Token, c.Group, c.ConsumeType, c.MessageModel, c.ConsumeFrom)
	for _, sub := range c.Subscriptions {
		size += subscriptionMemory + memory.OfText(sub.Topic, sub.Expression, sub.Type)
	}
	return size
}

// CountGroups visits each group with its memory, without that of its members.
func CountGroups(replica *fsm.Replica, visit func(string, int)) {
	for _, name := range replica.AllGroups() {
		contents := replica.GroupContents(name)
		size := sizeOfGroup(name) + contents.Offsets*offsetMemory
		for _, topic := range contents.Topics {
			size += sizeOfUse(topic)
		}
		for _, clientID := range contents.Readers {
			size += sizeOfReader(clientID)
		}
		for _, clientID := range contents.LockHolders {
			size += sizeOfLock(clientID)
		}
		visit(name, size)
	}
}

// CountMembers visits each group that has members with their memory.
func CountMembers(replica *fsm.Replica, visit func(string, int)) {
	for _, name := range replica.GroupsWithMembers() {
		size := 0
		for _, member := range replica.MembersOf(name) {
			size += sizeOfMember(&member)
		}
		visit(name, size)
	}
}

// countPresences names each connection by its number. What has lost its connection has no name.
func (g *Groups) countPresences(visit func(string, int)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	sizes, unconnected := map[*Conn]int{}, 0
	for key := range g.live.Members.Keys() {
		conns := g.live.Members.Conns(key)
		for _, conn := range conns {
			sizes[conn] += sizeOfPresence(key)
		}
		if len(conns) == 0 {
			unconnected += sizeOfPresence(key)
		}
	}
	visit("", unconnected)
	for conn, size := range sizes {
		visit(strconv.FormatInt(conn.ID, 10), size)
	}
}

// reserve refuses to create a group, or to let it grow, beyond the quota. What adds nothing is never refused.
func (g *Groups) reserve(who access.Principal, group string, growth int) error {
	if g.replica.GroupStatus(group).Exists {
		return g.quotas.groups.Take(who, group, growth)
	}
	err := g.quotas.groups.Take(who, group, sizeOfGroup(group)+growth)
	if refusal, refused := errors.AsType[*message.Error](err); refused && refusal.Kind == message.Forbidden {
		return &message.Error{Kind: message.NoGroup, Reason: refusal.Reason}
	}
	return err
}

// ReserveOffsets takes the quota for a group's offsets in some of a topic's queues, or refuses.
func (g *Groups) ReserveOffsets(who access.Principal, group, topic string, queues ...int32) error {
	newTopic, newOffsets := g.replica.NewToGroup(group, topic, queues...)
	growth := newOffsets * offsetMemory
	if newTopic {
		growth += sizeOfUse(topic)
	}
	return g.reserve(who, group, growth)
}

// ReserveReader takes the quota for one queue of an fsm.Reader, or refuses.
func (g *Groups) ReserveReader(who access.Principal, group, clientID string) error {
	return g.reserve(who, group, sizeOfReader(clientID)+offsetMemory)
}

// lockGrowth is what a client's taking a lock would add to a group's other locks in that topic.
func lockGrowth(lock fsm.LockStatus, clientID string) int {
	if lock.Holder == "" {
		return sizeOfLock(clientID)
	}
	return max(sizeOfLock(clientID)-sizeOfLock(lock.Holder), 0)
}

// reserveLocks needs the locks sorted by topic.
func (g *Groups) reserveLocks(who access.Principal, r LockRequest, locks []fsm.LockStatus) error {
	growth := 0
	for i, lock := range locks {
		if !lock.TopicLocked && (i == 0 || locks[i-1].Queue.Topic != lock.Queue.Topic) {
			growth += sizeOfUse(lock.Queue.Topic)
		}
		growth += lockGrowth(lock, r.ClientID)
	}
	return g.reserve(who, r.Group, growth)
}

// reserveMember refuses a consumer beyond a quota. One that asks for no more than it has is never refused.
func (g *Groups) reserveMember(conn *Conn, who access.Principal, m *fsm.Member) error {
	group, uses := m.Consumer.Group, 0
	for _, sub := range m.Consumer.Subscriptions {
		if newTopic, _ := g.replica.NewToGroup(group, sub.Topic); newTopic {
			uses += sizeOfUse(sub.Topic)
		}
	}
	if err := g.reserve(who, group, uses); err != nil {
		return err
	}
	growth := sizeOfMember(m)
	if before, found := g.replica.Member(group, m.Client.ClientID); found {
		growth -= sizeOfMember(&before)
	}
	if err := g.quotas.members.Take(who, group, growth); err != nil {
		return err
	}
	if err := g.reservePresence(conn, who, consumerKey(group, m.Client.ClientID)); err != nil {
		return err
	}
	return conn.reserveGroup(group)
}

// reservePresence refuses a producer or a consumer that is new on a connection, beyond the quota.
// The caller must not hold g.mu.
func (g *Groups) reservePresence(conn *Conn, who access.Principal, key housekeeping.Client) error {
	g.mu.Lock()
	conns := g.live.Members.Conns(key)
	// One that only returns after a change of leader has been counted.
	known := slices.Contains(conns, conn) || len(conns) == 0 && g.live.Members.Has(key)
	g.mu.Unlock()
	if known {
		return nil
	}
	return g.quotas.presences.Take(who, strconv.FormatInt(conn.ID, 10), sizeOfPresence(key))
}
