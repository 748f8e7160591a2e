package remotingfront

import (
	"github.com/keelmq/keelmq/front/convert"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

const (
	undecidedTopic = message.UndecidedTopic
)

var closedTopics = message.ClosedTopics()

func (b *Broker) systemTopics() (all []fsm.TopicSettings) {
	for _, name := range message.StandingTopics(b.opts.ClusterName, b.opts.BrokerName) {
		all = append(all, fsm.TopicSettings{Name: name})
	}
	return all
}

// Serving reports whether clients could use this node now.
func (b *Broker) Serving() bool { return b.replica.IsServing() && b.group.View().Ready }

func (b *Broker) topic(name string) (fsm.TopicSettings, bool) { return b.replica.Topic(name) }

func (b *Broker) queuesInUse(name string) int32 { return b.replica.QueuesInUse(name) }

func (b *Broker) isSystemTopic(name string) bool {
	return message.IsSystemTopic(name, b.opts.ClusterName, b.opts.BrokerName)
}

func (s *session) updateTopic(request *remoting.Command) (*remoting.Command, error) {
	who, err := s.principal(request)
	if err != nil {
		return nil, err
	}
	h, err := remoting.DecodeUpdateTopic(request)
	if err != nil {
		return nil, err
	}
	return nil, s.subjects.Topics.Update(who, fsm.TopicSettings{
		Name: h.Topic, ReadQueues: h.ReadQueues, WriteQueues: h.WriteQueues, Perm: h.Perm, SysFlag: h.SysFlag, Order: h.Order, FilterType: h.FilterType,
	}, h.Attributes)
}

func (s *session) deleteTopic(request *remoting.Command) (*remoting.Command, error) {
	who, err := s.principal(request)
	if err != nil {
		return nil, err
	}
	name := request.Fields.Get("topic")
	if err := s.subjects.Topics.Delete(who, name); err != nil {
		return nil, err
	}
	return nil, s.subjects.Namespaces.ReleaseTopic(name)
}

func (s *session) topicConfig(request *remoting.Command) (*remoting.Command, error) {
	who, err := s.principal(request)
	if err != nil {
		return nil, err
	}
	settings, err := s.subjects.Topics.Describe(who, request.Fields.Get("topic"))
	if err != nil {
		return nil, err
	}
	return remoting.JSONReply(convert.WireTopic(settings)), nil
}

func (s *session) allTopicConfigs(request *remoting.Command) (*remoting.Command, error) {
	who, err := s.principal(request)
	if err != nil {
		return nil, err
	}
	table, version, err := s.subjects.Topics.All(who)
	if err != nil {
		return nil, err
	}
	return remoting.JSONReply(remoting.TopicTable{Topics: convert.WireTopics(table), Version: remoting.DataVersion(version)}), nil
}
