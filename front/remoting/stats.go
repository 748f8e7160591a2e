package remotingfront

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/monitoring"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// The statistics that RocketMQ's tools ask for.

func (f *Front) queueName(topic string, id int32) remoting.Queue {
	return remoting.Queue{BrokerName: f.opts.BrokerName, Topic: topic, QueueID: id}
}

func (s *session) topicStats(who access.Principal, request *remoting.Command) (*remoting.Command, error) {
	topic := remoting.DecodeStatsTopic(request).Topic
	stats, err := s.subjects.Monitoring.TopicStats(who, topic)
	if err != nil {
		return nil, err
	}
	table := remoting.QueueTable[remoting.QueueRange]{}
	for id, q := range stats.Queues {
		table[s.front.queueName(topic, int32(id))] = remoting.QueueRange{Min: q.Min, Max: q.Max, LastUpdate: q.Newest}
	}
	return tableReply(table, "topicPutTps", stats.Rate), nil
}

func (s *session) consumeStats(who access.Principal, request *remoting.Command) (*remoting.Command, error) {
	h, malformed := remoting.DecodeConsumeStats(request)
	stats, err := s.subjects.Monitoring.ConsumeStats(who, monitoring.ConsumeQuery(h))
	if err := cmp.Or(err, malformed); err != nil {
		return nil, err
	}
	// RocketMQ 5's tools also read pullOffset. Only POP tracks it, so nothing of a pull shows as in flight.
	type progress struct {
		remoting.QueueProgress
		Pulled int64 `json:"pullOffset"`
	}
	table := remoting.QueueTable[progress]{}
	for _, q := range stats.Queues {
		table[s.front.queueName(q.Topic, q.Queue)] = progress{remoting.QueueProgress{
			BrokerOffset: q.End, ConsumerOffset: q.Committed, LastTime: q.Consumed, InFlight: q.Delivered, Acknowledged: q.Acknowledged,
		}, q.Next}
	}
	return tableReply(table, "consumeTps", stats.Rate), nil
}

// tableReply puts a rate beside a table of queues.
func tableReply[V any](table remoting.QueueTable[V], name string, rate float64) *remoting.Command {
	return remoting.OK().WithBody(fmt.Appendf(nil, `{%q:%s,%s`, name, decimal(rate), remoting.MarshalOffsetTable(table)[1:]))
}

func (s *session) consumeTimeSpan(who access.Principal, request *remoting.Command) (*remoting.Command, error) {
	type span struct {
		Queue    remoting.Queue `json:"messageQueue"`
		First    int64          `json:"minTimeStamp"`
		Last     int64          `json:"maxTimeStamp"`
		Consumed int64          `json:"consumeTimeStamp"`
		Delay    int64          `json:"delayTime"`
	}
	h := remoting.DecodeStatsGroup(request)
	spans, err := s.subjects.Monitoring.TimeSpans(who, h.Group, h.Topic)
	return remoting.JSONReply(struct {
		Spans []span `json:"consumeTimeSpanSet"`
	}{listOf(spans, func(t monitoring.TimeSpan) span {
		first := cmp.Or(t.Oldest, -1)
		return span{s.front.queueName(h.Topic, t.Queue), first, cmp.Or(t.Newest, -1), max(cmp.Or(t.Consumed, -1), first), t.Waited.Milliseconds()}
	})}), err
}

func (s *session) groupsOfTopic(who access.Principal, request *remoting.Command) (*remoting.Command, error) {
	groups, err := s.subjects.Monitoring.GroupsOfTopic(who, remoting.DecodeStatsTopic(request).Topic)
	return remoting.JSONReply(remoting.GroupList{Groups: groups}), err
}

func (s *session) topicsOfGroup(who access.Principal, request *remoting.Command) (*remoting.Command, error) {
	topics, err := s.subjects.Monitoring.TopicsOfGroup(who, remoting.DecodeStatsGroup(request).Group)
	return remoting.JSONReply(remoting.TopicList{Topics: topics}), err
}

func (s *session) allProducers(who access.Principal, _ *remoting.Command) (*remoting.Command, error) {
	type info struct {
		ClientID string `json:"clientId"`
		Addr     string `json:"remoteIP"`
		Language string `json:"language"`
		Version  int32  `json:"version"`
	}
	producers, err := s.subjects.Monitoring.Producers(who)
	byGroup := map[string][]info{}
	for _, p := range producers {
		if p.ClientID != "" {
			byGroup[p.Group] = append(byGroup[p.Group], info(p.Client))
		}
	}
	return remoting.JSONReply(struct {
		Data map[string][]info `json:"data"`
	}{byGroup}), err
}

func (s *session) listSystemTopics(who access.Principal, _ *remoting.Command) (*remoting.Command, error) {
	return remoting.JSONReply(remoting.TopicList{
		Topics: slices.Concat(message.ClosedTopics(), message.StandingTopics(s.front.opts.ClusterName, s.front.opts.BrokerName)),
	}), who.Needs(acl.Monitor)
}
