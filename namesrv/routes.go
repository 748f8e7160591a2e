package namesrv

import (
	"cmp"
	"maps"
	"slices"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// tables is the name server's tables at one moment: the registered groups, and this one.
type tables struct {
	*Server
	state  *fsm.State
	leader string
}

var reads = map[remoting.Code]func(tables, remoting.Fields) *remoting.Command{
	remoting.GetRoute:           tables.route,
	remoting.GetClusterInfo:     tables.clusterInfo,
	remoting.GetAllTopics:       tables.topicList,
	remoting.GetTopicsByCluster: tables.topicList,
	remoting.GetSystemTopics:    tables.systemTopics,
	remoting.GetKVConfig:        tables.kv,
}

// ownBrokers numbers the followers by their place among the members, so that an
// ID stays the same while others stop and start.
func (t tables) ownBrokers() remoting.BrokerData {
	nodes := t.state.Routes.Nodes
	master := t.opts.BrokerAddr
	if t.leader != t.group.Name() {
		master = cmp.Or(nodes[t.leader], master)
	}
	data := remoting.BrokerData{Cluster: t.opts.ClusterName, Name: t.opts.BrokerName, Addrs: map[int64]string{remoting.MasterID: master}}
	for i, name := range t.group.MemberNames() {
		// Members behind one shared address are one broker to clients.
		if addr, serving := nodes[name]; serving && !slices.Contains(slices.Collect(maps.Values(data.Addrs)), addr) {
			data.Addrs[int64(i+1)] = addr
		}
	}
	return data
}

func brokersOf(name string, g *fsm.BrokerGroup) remoting.BrokerData {
	data := remoting.BrokerData{Cluster: g.Cluster, Name: name, Addrs: map[int64]string{}}
	for addr, b := range g.Members {
		data.Addrs[b.ID] = addr
	}
	return data
}

// route has no orderTopicConf, as RocketMQ's has none by default: Java would prefer it to the
// real queue counts, and nothing keeps it in step with them.
func (t tables) route(fields remoting.Fields) *remoting.Command {
	topic, routes := fields.Get("topic"), &t.state.Routes
	route := remoting.Route{FilterServers: map[string][]string{}, Mappings: map[string]*remoting.QueueMapping{}}
	add := func(brokers remoting.BrokerData, c fsm.TopicSettings, readable int32) {
		if routes.ReadOnly[brokers.Name] {
			c.Perm &^= message.PermWrite
		}
		route.Brokers = append(route.Brokers, brokers)
		route.Queues = append(route.Queues, remoting.QueueData{
			BrokerName: brokers.Name, ReadQueues: readable, WriteQueues: c.WriteQueues, Perm: c.Perm, SysFlag: c.SysFlag,
			Draining: readable - c.ReadQueues,
		})
		if c.Mapping != nil {
			route.Mappings[brokers.Name] = (*remoting.QueueMapping)(c.Mapping)
		}
	}
	if own := t.state.Topics[topic]; own != nil {
		brokers := t.ownBrokers()
		add(brokers, own.Config, own.Readable())
		if len(routes.FilterServers) > 0 {
			route.FilterServers[brokers.Addrs[remoting.MasterID]] = routes.FilterServers
		}
	}
	for _, name := range slices.Sorted(maps.Keys(routes.Brokers)) {
		g := routes.Brokers[name]
		config, has := g.Topics[topic]
		if !has {
			continue
		}
		add(brokersOf(name, g), config, config.ReadQueues)
		for addr, b := range g.Members {
			if len(b.FilterServers) > 0 {
				route.FilterServers[addr] = b.FilterServers
			}
		}
	}
	if route.Queues == nil {
		return remoting.ErrorReply(message.Errorf(message.NoTopic, "no broker has topic %.140q", topic))
	}
	return remoting.JSONReply(route)
}

func (t tables) clusters() remoting.ClusterInfo {
	info := remoting.ClusterInfo{Brokers: map[string]remoting.BrokerData{t.opts.BrokerName: t.ownBrokers()}, Clusters: map[string][]string{}}
	for name, g := range t.state.Routes.Brokers {
		info.Brokers[name] = brokersOf(name, g)
	}
	for _, name := range slices.Sorted(maps.Keys(info.Brokers)) {
		cluster := info.Brokers[name].Cluster
		info.Clusters[cluster] = append(info.Clusters[cluster], name)
	}
	return info
}

func (t tables) clusterInfo(remoting.Fields) *remoting.Command {
	return remoting.JSONReply(t.clusters())
}

func (t tables) topicList(fields remoting.Fields) *remoting.Command {
	cluster, topics := fields.Get("cluster"), []string{}
	if cluster == "" || cluster == t.opts.ClusterName {
		topics = slices.AppendSeq(topics, maps.Keys(t.state.Topics))
	}
	for _, g := range t.state.Routes.Brokers {
		if cluster == "" || cluster == g.Cluster {
			topics = slices.AppendSeq(topics, maps.Keys(g.Topics))
		}
	}
	slices.Sort(topics)
	return remoting.JSONReply(remoting.TopicList{Topics: slices.Compact(topics)})
}

// systemTopics lists the topics named after clusters and brokers, and names a broker to ask for the rest.
func (t tables) systemTopics(remoting.Fields) *remoting.Command {
	info := t.clusters()
	topics := slices.AppendSeq(slices.Collect(maps.Keys(info.Clusters)), maps.Keys(info.Brokers))
	slices.Sort(topics)
	return remoting.JSONReply(remoting.TopicList{Topics: topics, BrokerAddr: t.ownBrokers().Addrs[remoting.MasterID]})
}

func (t tables) kv(fields remoting.Fields) *remoting.Command {
	value, found := t.state.Routes.KV[fields.Get("namespace")][fields.Get("key")]
	if !found {
		return remoting.ErrorReply(message.Errorf(message.NotFound, "no such setting"))
	}
	return remoting.OK(remoting.Text("value", value))
}
