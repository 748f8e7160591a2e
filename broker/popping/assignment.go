package popping

import (
	"cmp"
	"slices"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/topics"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
)

// SetMode says how a group's consumers that ask for an Assignment are to consume a topic.
func (p *Popping) SetMode(who access.Principal, group, topic string, mode fsm.ConsumeMode) error {
	if err := cmp.Or(who.Needs(acl.Admin), p.opts.Groups.Check(group)); err != nil {
		return err
	}
	if message.IsRetryTopic(topic) {
		return message.Errorf(message.Forbidden, "a retry topic is always pulled")
	}
	if _, exists := p.replica.Topic(topic); !exists {
		return topics.NotFound(topic)
	}
	if err := p.opts.Groups.ReserveOffsets(who, group, topic); err != nil {
		return err
	}
	results, err := p.lead.Do(fsm.Encode(fsm.SetConsumeMode{Group: group, Topic: topic, Mode: mode}))
	if err == nil && results[0].Outcome == fsm.NoQueue {
		err = topics.NotFound(topic)
	}
	return err
}

// AssignmentRequest asks which queues of a topic a member is to consume.
type AssignmentRequest struct {
	Group, Topic, ClientID string
	// Strategy divides the queues: AVG into stretches, and AVG_BY_CIRCLE in turn.
	Strategy     string
	Broadcasting bool
}

// Assignment is a member's queues. Those of POP may be AllQueues.
type Assignment struct {
	Pop    bool
	Queues []fsm.QueueName
}

// Assign divides a topic's queues, on this broker and on those registered with it. It answers from this replica.
func (p *Popping) Assign(who access.Principal, r AssignmentRequest) (a Assignment, err error) {
	if err := cmp.Or(who.MayConsume(r.Group, r.Topic), p.opts.Groups.Check(r.Group)); err != nil {
		return a, err
	}
	queues, mode := p.routedQueues(r.Topic), p.replica.ConsumeMode(r.Group, r.Topic)
	members := p.replica.MemberIDs(r.Group)
	own := slices.Index(members, r.ClientID)
	a.Pop = mode.Pop && !r.Broadcasting
	switch {
	case len(queues) == 0:
		return a, topics.NotFound(r.Topic)
	case r.Broadcasting:
		a.Queues = queues
	case a.Pop && (mode.Shared <= 0 || int(mode.Shared) >= len(members)-1):
		for i := range queues {
			queues[i].QueueID = AllQueues
		}
		a.Queues = slices.Compact(queues)
	case r.Strategy != "AVG" && r.Strategy != "AVG_BY_CIRCLE":
		return a, message.Errorf(message.Invalid, "the broker divides queues by AVG or AVG_BY_CIRCLE, not by %.40q", r.Strategy)
	case own < 0: // its heartbeat is on its way
	case a.Pop && len(members) > len(queues):
		a.Queues = []fsm.QueueName{queues[own%len(queues)]}
	default:
		for i, queue := range queues {
			// A POP consumer also has the queues of the members after it.
			if distance := (ownerOf(i, len(queues), len(members), r.Strategy) - own + len(members)) % len(members); distance <= int(mode.Shared) {
				a.Queues = append(a.Queues, queue)
			}
		}
	}
	return a, nil
}

// ownerOf returns the member that a queue falls to, as in RocketMQ's clients: the first members get one more.
func ownerOf(queue, queues, members int, strategy string) int {
	if strategy == "AVG_BY_CIRCLE" {
		return queue % members
	}
	least, withMore := queues/members, queues%members
	if inLonger := withMore * (least + 1); queue >= inLonger {
		return withMore + (queue-inLonger)/least
	}
	return queue / (least + 1)
}

// routedQueues returns those that can be read, by broker name and ID.
func (p *Popping) routedQueues(topic string) (queues []fsm.QueueName) {
	add := func(broker string, perm, count int32) {
		for id := int32(0); id < min(count, message.MaxQueuesPerTopic) && perm&message.PermRead != 0; id++ {
			queues = append(queues, fsm.QueueName{BrokerName: broker, QueueID: id, Topic: topic})
		}
	}
	if own, found := p.replica.RoutedTopic(topic); found {
		add(p.opts.BrokerName, own.Settings.Perm, own.Readable)
	}
	for name, group := range p.replica.Routes().Brokers {
		if settings, found := group.Topics.Get(topic); found {
			add(name, settings.Perm, settings.ReadQueues)
		}
	}
	slices.SortStableFunc(queues, func(a, b fsm.QueueName) int { return cmp.Compare(a.BrokerName, b.BrokerName) })
	return queues
}
