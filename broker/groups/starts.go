package groups

import (
	"slices"

	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/raftlog"
)

// fixStarts stores where a member that starts from the last offset begins, in the topics that other
// members lack. Nobody reads the queues that fall to those, and a consumer that took one over later
// would start at its end, past all that has come since this member subscribed.
func (g *Groups) fixStarts(who access.Principal, group, clientID string) error {
	g.mu.Lock()
	agree := g.conflicts[group] == ""
	g.mu.Unlock()
	if agree {
		return nil
	}
	member, joined := g.replica.Member(group, clientID)
	if c := &member.Consumer; !joined || c.MessageModel == fsm.Broadcasting || c.ConsumeType != fsm.ConsumePassively || c.ConsumeFrom != fsm.ConsumeFromLast {
		return nil
	}
	var commits fsm.Commands
	members := g.replica.MembersOf(group)
	for _, topic := range subscribedTopics(&member.Consumer) {
		ignoresTopic := func(m fsm.Member) bool {
			_, subscribed := m.Subscription(topic)
			return !subscribed || m.Consumer.MessageModel == fsm.Broadcasting
		}
		if !slices.ContainsFunc(members, ignoresTopic) {
			continue
		}
		var queues []int32
		for queue := range g.replica.QueuesInUse(topic) {
			// In the other cases the broker has a consumer start at the queue's first message.
			h := g.replica.History(fsm.GroupQueue{Group: group, Topic: topic, Queue: queue}, clientID)
			if !h.Stored && h.Min > 0 && !h.OlderThanQueue && !h.UsedEarlier {
				queues, commits = append(queues, queue), commits.CommitOffset(group, topic, queue, h.Max)
			}
		}
		if err := g.ReserveOffsets(who, group, topic, queues...); err != nil {
			return err
		}
	}
	if len(commits) == 0 {
		return nil
	}
	_, err := g.lead.Do(commits)
	return raftlog.Repeatable(err)
}
