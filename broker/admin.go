package broker

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/remoting"
	"github.com/keelmq/keelmq/store"
)

// maxListed bounds a list of pending messages, each of which is read from disk.
const maxListed = 1000

func (s *session) overview(*remoting.Command) (*remoting.Command, error) {
	c := &s.charts
	o := remoting.Overview{
		In:      c.upToNow(func() []remoting.Point { return c.in }, s.traffic.in.rate(tenSeconds)),
		Out:     c.upToNow(func() []remoting.Point { return c.out }, s.traffic.out.rate(tenSeconds)),
		Clients: s.clients(),
	}
	s.replica.View(func(state *fsm.State) {
		o.Timers, o.Transactions = state.Pending.Timers.Len(), state.Pending.Halves.Len()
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
	l.live.mu.Lock()
	defer l.live.mu.Unlock()
	for _, group := range slices.Sorted(maps.Keys(l.live.producers)) {
		for _, id := range slices.Sorted(maps.Keys(l.live.producers[group])) {
			clients = append(clients, remoting.ClientInfo{Connection: l.live.producers[group][id], Group: group, Role: roleProducer})
		}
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

func (s *session) listPending(request *remoting.Command) (*remoting.Command, error) {
	header := request.Reader()
	limit := int(min(max(header.Int32("limit"), 1), maxListed))
	list := remoting.PendingList{Broker: s.opts.BrokerName, Timers: []remoting.PendingMessage{}, Transactions: []remoting.PendingMessage{}}
	var timers, halves []fsm.Half
	s.replica.View(func(state *fsm.State) {
		list.TimerCount, list.TransactionCount = state.Pending.Timers.Len(), state.Pending.Halves.Len()
		state.Pending.Timers.Ascend(func(t fsm.Timer) bool {
			timers = append(timers, fsm.Half{Handle: t.Handle})
			return len(timers) < limit
		})
		state.Pending.Halves.Ascend(func(h fsm.Half) bool {
			halves = append(halves, h)
			return len(halves) < limit
		})
	})
	records := s.replica.Records()
	for _, p := range slices.Concat(timers, halves) {
		record, err := records.Pending(p.Handle)
		if errors.Is(err, store.ErrNotFound) { // it has just been released
			continue
		} else if err != nil {
			return nil, err
		}
		into := &list.Timers
		if p.Due == 0 {
			into = &list.Transactions
		}
		properties := remoting.Properties(strings.Clone(string(record.Properties))) // the next read reuses the record's memory
		*into = append(*into, remoting.PendingMessage{
			ID: properties.Get(remoting.PropertyUniqueKey), Keys: properties.Get(remoting.PropertyKeys), Topic: strings.Clone(record.Topic),
			StoredAt: record.StoreTime, Due: p.Due, Group: p.Group, Checks: p.Checks,
		})
	}
	return remoting.JSONReply(list), header.Err
}
