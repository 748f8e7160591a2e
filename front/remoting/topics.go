package remotingfront

import (
	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/front/convert"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/remoting"
)

func (s *session) updateTopic(who access.Principal, request *remoting.Command) (*remoting.Command, error) {
	h, err := remoting.DecodeUpdateTopic(request)
	if err != nil {
		return nil, rightsFirst(who.Needs(acl.Admin), err)
	}
	return nil, s.subjects.Topics.Update(who, fsm.TopicSettings{
		Name: h.Topic, ReadQueues: h.ReadQueues, WriteQueues: h.WriteQueues, Perm: h.Perm, SysFlag: h.SysFlag, Order: h.Order, FilterType: h.FilterType,
	}, h.Attributes)
}

func (s *session) deleteTopic(who access.Principal, request *remoting.Command) (*remoting.Command, error) {
	name := request.Fields.Get("topic")
	if err := s.subjects.Topics.Delete(who, name); err != nil {
		return nil, err
	}
	return nil, s.subjects.Namespaces.ReleaseTopic(name)
}

func (s *session) topicConfig(who access.Principal, request *remoting.Command) (*remoting.Command, error) {
	settings, err := s.subjects.Topics.Describe(who, request.Fields.Get("topic"))
	if err != nil {
		return nil, err
	}
	return remoting.JSONReply(convert.WireTopic(settings)), nil
}

func (s *session) allTopicConfigs(who access.Principal, _ *remoting.Command) (*remoting.Command, error) {
	table, version, err := s.subjects.Topics.All(who)
	if err != nil {
		return nil, err
	}
	return remoting.JSONReply(remoting.TopicTable{Topics: convert.WireTopics(table), Version: remoting.DataVersion(version)}), nil
}
