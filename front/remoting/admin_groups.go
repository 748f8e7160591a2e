package remotingfront

import (
	"cmp"
	"maps"
	"slices"

	"github.com/keelmq/keelmq/front/convert"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// Values of remoting.ClientInfo.Role.
const (
	roleProducer  = "producer"
	rolePush      = "push"
	rolePull      = "pull"
	roleBroadcast = "broadcast"
)

func groupOrEmpty(s *fsm.State, name string) *fsm.Group {
	if g := s.Groups[name]; g != nil {
		return g
	}
	return &fsm.Group{}
}

func noGroup(name string) error {
	return message.Errorf(message.NoGroup, "group %.140q does not exist", name)
}

// topicsOf lists the topics in which the broker keeps a group's place: those with
// offsets, and those that members share out. Broadcast consumers keep their own.
func topicsOf(s *fsm.State, group string) []string {
	g := groupOrEmpty(s, group)
	topics := slices.AppendSeq([]string{}, maps.Keys(g.Offsets))
	for _, member := range g.Members {
		for _, sub := range member.Consumer.Subscriptions {
			if member.Consumer.MessageModel != remoting.Broadcasting && s.Topics[sub.Topic] != nil {
				topics = append(topics, sub.Topic)
			}
		}
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}

// placesIn yields a group's place in each queue of a topic. With no offset stored,
// all that the queue holds is ahead of it.
func (b *Broker) placesIn(s *fsm.State, group, name string) func(func(remoting.GroupQueue) bool) {
	return func(yield func(remoting.GroupQueue) bool) {
		topic, g := s.Topics[name], groupOrEmpty(s, group)
		if topic == nil {
			return
		}
		offsets, resets, readable := g.Offsets[name], g.Resets[name], topic.Readable()
		for id := range topic.InUse() {
			q := topic.Queues[id]
			offset, stored := offsets[id]
			if !stored {
				offset = q.Min
			}
			lag := max(q.Max-max(offset, q.Min), 0)
			if !yield(remoting.GroupQueue{Queue: b.queueName(name, id), Committed: offset, End: q.Max, Lag: lag, Resetting: resets[id] != 0, Hidden: id >= readable}) {
				return
			}
		}
	}
}

// places returns a group's place in some topics, or with none named in all of its own.
func (b *Broker) places(group string, topics ...string) []remoting.GroupQueue {
	places := []remoting.GroupQueue{}
	b.replica.View(func(s *fsm.State) {
		if len(topics) == 0 {
			topics = topicsOf(s, group)
		}
		for _, topic := range topics {
			places = slices.AppendSeq(places, b.placesIn(s, group, topic))
		}
	})
	return places
}

// addWaitingSince reads the oldest waiting message of each queue.
func (b *Broker) addWaitingSince(places []remoting.GroupQueue) (err error) {
	records := b.replica.Records()
	for i := 0; i < len(places) && err == nil; i++ {
		if p := &places[i]; p.Lag > 0 {
			p.WaitingSince, err = records.StoreTime(p.Topic, p.QueueID, p.End-p.Lag)
		}
	}
	return err
}

func (b *Broker) summarize(s *fsm.State, name string) remoting.GroupSummary {
	g, topics := groupOrEmpty(s, name), topicsOf(s, name)
	summary := remoting.GroupSummary{Name: name, Broker: b.opts.BrokerName, Members: len(g.Members)}
	for _, topic := range topics {
		for place := range b.placesIn(s, name, topic) {
			summary.Lag += place.Lag
			if place.Hidden {
				summary.HiddenLag += place.Lag
			}
		}
	}
	for place := range b.placesIn(s, redriveGroup, message.DeadLetterPrefix+name) {
		summary.DeadLetters += place.Lag
	}
	summary.Topics = slices.DeleteFunc(topics, isRetryTopic)
	return summary
}

func (l *leader) summaries() []remoting.GroupSummary {
	all := []remoting.GroupSummary{}
	for _, name := range l.groupNames() {
		l.replica.View(func(s *fsm.State) { all = append(all, l.summarize(s, name)) })
		all[len(all)-1].Conflict = l.subjects.Groups.Conflict(name)
		all[len(all)-1].Twins = l.subjects.Groups.Duplicates(name)
	}
	return all
}

func clientsOf(s *fsm.State, group string) []remoting.ClientInfo {
	clients, g := []remoting.ClientInfo{}, groupOrEmpty(s, group)
	for _, id := range g.Roster().IDs {
		m, role := g.Members[id], rolePull
		if m.Consumer.MessageModel == remoting.Broadcasting {
			role = roleBroadcast
		} else if m.Consumer.ConsumeType == remoting.ConsumePassively {
			role = rolePush
		}
		clients = append(clients, remoting.ClientInfo{Connection: remoting.Connection(m.Client), Group: group, Role: role, Subscriptions: convert.WireSubscriptions(m.Consumer.Subscriptions)})
	}
	return clients
}

func (s *session) listGroups(*remoting.Command) (*remoting.Command, error) {
	return remoting.JSONReply(s.summaries()), nil
}

func (s *session) describeGroup(request *remoting.Command) (*remoting.Command, error) {
	name := request.Fields.Get("group")
	d := remoting.GroupDetail{DeadLetterQueues: s.places(redriveGroup, message.DeadLetterPrefix+name)}
	exists := slices.ContainsFunc(d.DeadLetterQueues, func(q remoting.GroupQueue) bool { return q.Lag > 0 })
	s.replica.View(func(state *fsm.State) {
		exists = exists || state.Groups[name] != nil && !(state.Groups[name].Deleted && !s.opts.AutoCreateGroups)
	})
	if !exists {
		return nil, noGroup(name)
	}
	if request.Fields.Get("deadLettersOnly") == "true" {
		return remoting.JSONReply(d), nil
	}
	s.replica.View(func(state *fsm.State) { d.GroupSummary, d.Clients = s.summarize(state, name), clientsOf(state, name) })
	d.Conflict = s.subjects.Groups.Conflict(name)
	d.Queues, d.Twins = s.places(name), s.subjects.Groups.Duplicates(name)
	members := s.replica.MemberIDs(name)
	for i := range d.Queues {
		q := &d.Queues[i]
		if f := s.traffic.find(flowKey{topic: q.Topic, group: name}); f != nil {
			if at, live := slices.BinarySearch(members, f.reader(q.QueueID)); live {
				q.Owner = members[at]
			}
		}
	}
	d.LagHistory = s.charts.upToNow(func() []remoting.Point { return s.charts.lag[name] }, float64(d.Lag))
	err := s.addWaitingSince(d.Queues)
	return remoting.JSONReply(d), err
}

func (s *session) groupsOfTopic(request *remoting.Command) (*remoting.Command, error) {
	topic := request.Fields.Get("topic")
	return remoting.JSONReply(remoting.GroupList{Groups: slices.DeleteFunc(append([]string{}, s.groupNames()...), func(name string) (stranger bool) {
		s.replica.View(func(state *fsm.State) {
			g := groupOrEmpty(state, name)
			_, subscribed := g.Subscription(topic, "")
			stranger = !subscribed && len(g.Offsets[topic]) == 0
		})
		return stranger
	})}), nil
}

func (s *session) topicsOfGroup(request *remoting.Command) (*remoting.Command, error) {
	var list remoting.TopicList
	s.replica.View(func(state *fsm.State) { list.Topics = topicsOf(state, request.Fields.Get("group")) })
	return remoting.JSONReply(list), nil
}

func (s *session) consumeTimeSpan(request *remoting.Command) (*remoting.Command, error) {
	type span struct {
		Queue    remoting.Queue `json:"messageQueue"`
		First    int64          `json:"minTimeStamp"`
		Last     int64          `json:"maxTimeStamp"`
		Consumed int64          `json:"consumeTimeStamp"`
		Delay    int64          `json:"delayTime"`
	}
	topic := request.Fields.Get("topic")
	if _, exists := s.topic(topic); !exists {
		return nil, noTopic(topic)
	}
	places, spans := s.places(request.Fields.Get("group"), topic), []span{}
	err := s.addWaitingSince(places)
	records := s.replica.Records()
	for _, p := range places {
		at := func(offset int64) int64 {
			ms, readErr := records.StoreTime(topic, p.QueueID, offset)
			err = cmp.Or(err, readErr)
			return cmp.Or(ms, -1)
		}
		first := at(s.replica.Extent(topic, p.QueueID).Min)
		spans = append(spans, span{p.Queue, first, at(p.End - 1), max(at(p.Committed-1), first), s.waited(p)})
	}
	return remoting.JSONReply(struct {
		Spans []span `json:"consumeTimeSpanSet"`
	}{spans}), err
}

// waited returns the age in ms of a queue's oldest waiting message.
func (b *Broker) waited(p remoting.GroupQueue) int64 {
	if p.WaitingSince == 0 {
		return 0
	}
	return max(b.now()-p.WaitingSince, 0)
}
