package remotingfront

import (
	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/monitoring"
	"github.com/keelmq/keelmq/front/convert"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/remoting"
)

// The requests of keelmq's own tools and console. Their lists are never null.

func (s *session) overview(who access.Principal, _ *remoting.Command) (*remoting.Command, error) {
	o, err := s.subjects.Monitoring.Overview(who)
	if err != nil {
		return nil, err
	}
	return remoting.JSONReply(remoting.Overview{
		In: listOf(o.In, wirePoint), Out: listOf(o.Out, wirePoint), Clients: listOf(o.Clients, wireClientInfo), Timers: o.Timers, Transactions: o.Transactions,
		Topics: listOf(o.Topics, func(t monitoring.TopicSummary) remoting.TopicSummary { return remoting.TopicSummary(t) }),
	}), nil
}

func (s *session) listGroups(who access.Principal, _ *remoting.Command) (*remoting.Command, error) {
	groups, err := s.subjects.Monitoring.Groups(who)
	return remoting.JSONReply(listOf(groups, s.wireSummary)), err
}

func (s *session) describeGroup(who access.Principal, request *remoting.Command) (*remoting.Command, error) {
	h := remoting.DecodeDescribeGroup(request)
	if h.DeadLettersOnly {
		queues, err := s.subjects.Monitoring.DeadLetterQueues(who, h.Group)
		return remoting.JSONReply(remoting.GroupDetail{DeadLetterQueues: listOf(queues, s.wireProgress)}), err
	}
	d, err := s.subjects.Monitoring.Group(who, h.Group)
	if err != nil {
		return nil, err
	}
	return remoting.JSONReply(remoting.GroupDetail{
		GroupSummary: s.wireSummary(d.GroupSummary), Clients: listOf(d.Clients, wireClientInfo),
		DeadLetterQueues: listOf(d.DeadLetterQueues, s.wireProgress), LagHistory: listOf(d.LagHistory, wirePoint),
		Queues: listOf(d.Queues, func(q monitoring.GroupQueue) remoting.GroupQueue {
			queue := s.wireProgress(q.QueueProgress)
			queue.WaitingSince, queue.Owner = q.WaitingSince, q.Owner
			return queue
		}),
	}), nil
}

func listOf[From, To any](from []From, convert func(From) To) []To {
	to := make([]To, len(from))
	for i, value := range from {
		to[i] = convert(value)
	}
	return to
}

func wirePoint(p monitoring.Point) remoting.Point { return remoting.Point(p) }

func wireClientInfo(c monitoring.Client) remoting.ClientInfo {
	return remoting.ClientInfo{
		Connection: remoting.Connection(c.Client), Group: c.Group, Role: string(c.Role), Subscriptions: convert.WireSubscriptions(c.Subscriptions),
	}
}

func (s *session) wireSummary(g monitoring.GroupSummary) remoting.GroupSummary {
	return remoting.GroupSummary{
		Name: g.Name, Broker: s.front.opts.BrokerName, Members: g.Members, Topics: g.Topics,
		Lag: g.Backlog.Lag, InFlight: g.Backlog.InFlight, HiddenLag: g.Backlog.HiddenLag, DeadLetters: g.DeadLetters, Conflict: g.Conflict, Twins: g.Duplicates,
	}
}

func (s *session) wireProgress(p fsm.QueueProgress) remoting.GroupQueue {
	return remoting.GroupQueue{
		Queue: s.front.queueName(p.Topic, p.Queue), Committed: p.Committed, End: p.End, Lag: p.Lag, InFlight: p.InFlight, Resetting: p.Resetting, Hidden: p.Hidden,
	}
}
