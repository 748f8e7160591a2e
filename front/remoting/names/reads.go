package names

import (
	"maps"

	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/remoting"
)

func (s *Service) status(access.Principal, *remoting.Command) (*remoting.Command, error) {
	return remoting.JSONReply(s.Status()), nil
}

// route has no orderTopicConf, as RocketMQ's has none by default: Java would prefer it to the
// real queue counts, and nothing keeps it in step with them.
func (s *Service) route(who access.Principal, request *remoting.Command) (*remoting.Command, error) {
	shares, err := s.Server.Route(who, remoting.DecodeRoute(request).Topic)
	if err != nil {
		return nil, err
	}
	route := remoting.Route{FilterServers: map[string][]string{}, Mappings: map[string]*remoting.QueueMapping{}}
	for _, share := range shares {
		settings, readable := share.Topic.Settings, share.Topic.Readable
		route.Brokers = append(route.Brokers, remoting.BrokerData(share.Group))
		route.Queues = append(route.Queues, remoting.QueueData{
			BrokerName: share.Group.Name, ReadQueues: readable, WriteQueues: settings.WriteQueues, Perm: settings.Perm, SysFlag: settings.SysFlag,
			Draining: readable - settings.ReadQueues,
		})
		if settings.Mapping != nil {
			route.Mappings[share.Group.Name] = (*remoting.QueueMapping)(settings.Mapping)
		}
		maps.Copy(route.FilterServers, share.FilterServers)
	}
	return remoting.JSONReply(route), nil
}

func (s *Service) clusterInfo(who access.Principal, _ *remoting.Command) (*remoting.Command, error) {
	info := remoting.ClusterInfo{Brokers: map[string]remoting.BrokerData{}, Clusters: map[string][]string{}}
	for _, g := range s.Server.Groups(who) {
		info.Brokers[g.Name], info.Clusters[g.Cluster] = remoting.BrokerData(g), append(info.Clusters[g.Cluster], g.Name)
	}
	return remoting.JSONReply(info), nil
}

func (s *Service) topics(who access.Principal, request *remoting.Command) (*remoting.Command, error) {
	topics, err := s.Server.Topics(who, remoting.DecodeTopicList(request).Cluster)
	return remoting.JSONReply(remoting.TopicList{Topics: topics}), err
}

func (s *Service) systemTopics(who access.Principal, _ *remoting.Command) (*remoting.Command, error) {
	topics, addr, err := s.Server.SystemTopics(who)
	return remoting.JSONReply(remoting.TopicList{Topics: topics, BrokerAddr: addr}), err
}

func (s *Service) setting(who access.Principal, request *remoting.Command) (*remoting.Command, error) {
	h, _ := remoting.DecodeSetting(request) // without its fields it names no setting, which is the answer
	value, err := s.Server.Setting(who, h.Namespace, h.Key)
	return remoting.OK(remoting.SettingReply{Value: value}.Fields()...), err
}
