package remotingfront

import (
	"cmp"
	"slices"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/remoting"
)

func (s *session) overview(*remoting.Command) (*remoting.Command, error) {
	c := &s.charts
	o := remoting.Overview{
		In:      c.upToNow(func() []remoting.Point { return c.in }, s.traffic.in.rate(tenSeconds)),
		Out:     c.upToNow(func() []remoting.Point { return c.out }, s.traffic.out.rate(tenSeconds)),
		Clients: s.clients(),
	}
	s.replica.View(func(state *fsm.State) {
		o.Timers, o.Transactions = state.Pending.Total().Timers, state.Pending.Total().Halves
		for name, topic := range state.Topics {
			summary := remoting.TopicSummary{Name: name, Queues: max(topic.Config.ReadQueues, topic.Config.WriteQueues)}
			for _, q := range topic.Queues[:summary.Queues] {
				summary.Messages += q.Max - q.Min
			}
			o.Topics = append(o.Topics, summary)
		}
	})
	for i := range o.Topics {
		t := &o.Topics[i]
		t.System, t.Rate = s.isSystemTopic(t.Name) || isRetryTopic(t.Name), rateOf(s.traffic.into(t.Name))
	}
	slices.SortFunc(o.Topics, func(a, b remoting.TopicSummary) int { return cmp.Compare(a.Name, b.Name) })
	return remoting.JSONReply(o), nil
}

// clients lists the live consumers, then the producers.
func (l *leader) clients() []remoting.ClientInfo {
	clients := []remoting.ClientInfo{}
	for _, name := range l.groupNames() {
		l.replica.View(func(s *fsm.State) { clients = append(clients, clientsOf(s, name)...) })
	}
	for _, p := range l.subjects.Groups.Producers() {
		clients = append(clients, remoting.ClientInfo{Connection: remoting.Connection(p.Client), Group: p.Group, Role: roleProducer})
	}
	return clients
}

func (s *session) listSystemTopics(*remoting.Command) (*remoting.Command, error) {
	list := remoting.TopicList{Topics: slices.Clone(closedTopics)}
	for _, config := range s.systemTopics() {
		list.Topics = append(list.Topics, config.Name)
	}
	return remoting.JSONReply(list), nil
}
