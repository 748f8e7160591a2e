package namesrv

import (
	"cmp"
	"maps"
	"slices"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
)

// Group is the brokers that share a name.
type Group struct {
	Cluster, Name string
	// Addrs is by broker ID.
	Addrs map[int64]string
}

// Share is one group's part of a topic.
type Share struct {
	Group Group
	Topic fsm.RoutedTopic
	// FilterServers is by broker address, and nil if there is none.
	FilterServers map[string][]string
}

// ownGroup numbers the followers by their rank among the members, so that an
// ID stays the same while others stop and start.
func (s *Server) ownGroup(routes fsm.Routes) Group {
	master := s.opts.BrokerAddr
	if leader := s.group.View().Leader; leader != s.group.Name() {
		master = cmp.Or(routes.Nodes[leader], master)
	}
	own := Group{Cluster: s.opts.ClusterName, Name: s.opts.BrokerName, Addrs: map[int64]string{MasterID: master}}
	for i, name := range s.group.MemberNames() {
		// Members behind one shared address are one broker to clients.
		if addr, serving := routes.Nodes[name]; serving && !slices.Contains(slices.Collect(maps.Values(own.Addrs)), addr) {
			own.Addrs[int64(i+1)] = addr
		}
	}
	return own
}

func registeredGroup(name string, g *fsm.BrokerGroup) Group {
	group := Group{Cluster: g.Cluster, Name: name, Addrs: map[int64]string{}}
	for addr, b := range g.Members {
		group.Addrs[b.ID] = addr
	}
	return group
}

// Route returns the groups that have a topic: this one first, then the others by name.
// Every principal may ask.
func (s *Server) Route(_ access.Principal, topic string) ([]Share, error) {
	var shares []Share
	routes := s.replica.Routes()
	if own, found := s.replica.RoutedTopic(topic); found {
		share := Share{Group: s.ownGroup(routes), Topic: own}
		share.addFilterServers(share.Group.Addrs[MasterID], routes.FilterServers)
		shares = append(shares, share)
	}
	for _, name := range slices.Sorted(maps.Keys(routes.Brokers)) {
		g := routes.Brokers[name]
		settings, has := g.Topics.Get(topic)
		if !has {
			continue
		}
		share := Share{Group: registeredGroup(name, g), Topic: fsm.RoutedTopic{Settings: settings, Readable: settings.ReadQueues}}
		for addr, b := range g.Members {
			share.addFilterServers(addr, b.FilterServers)
		}
		shares = append(shares, share)
	}
	if shares == nil {
		return nil, message.Errorf(message.NoTopic, "no broker has topic %.140q", topic)
	}
	for i := range shares {
		if routes.ReadOnly[shares[i].Group.Name] {
			shares[i].Topic.Settings.Perm &^= message.PermWrite
		}
	}
	return shares, nil
}

func (s *Share) addFilterServers(broker string, addrs []string) {
	if len(addrs) == 0 {
		return
	}
	if s.FilterServers == nil {
		s.FilterServers = map[string][]string{}
	}
	s.FilterServers[broker] = addrs
}

// Groups returns this group and the registered ones, by name. Every principal may ask.
func (s *Server) Groups(access.Principal) []Group {
	routes := s.replica.Routes()
	groups := map[string]Group{s.opts.BrokerName: s.ownGroup(routes)}
	for name, g := range routes.Brokers {
		groups[name] = registeredGroup(name, g)
	}
	return slices.SortedFunc(maps.Values(groups), func(a, b Group) int { return cmp.Compare(a.Name, b.Name) })
}

// Topics returns the sorted names of a cluster's topics, or with none named of all.
func (s *Server) Topics(who access.Principal, cluster string) ([]string, error) {
	if err := who.Needs(acl.Monitor); err != nil {
		return nil, err
	}
	var own []fsm.RoutedTopic
	if cluster == "" || cluster == s.opts.ClusterName {
		own, _ = s.replica.RoutedTopics()
	}
	var tables []fsm.RouteTable
	count := len(own)
	for _, g := range s.replica.Routes().Brokers {
		if cluster == "" || cluster == g.Cluster {
			tables, count = append(tables, g.Topics), count+g.Topics.Len()
		}
	}
	names := make([]string, 0, count)
	for _, topic := range own {
		names = append(names, topic.Settings.Name)
	}
	for _, table := range tables {
		for name := range table.All {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// SystemTopics returns the topics that are named after clusters and brokers, and the
// address of a broker that knows the other system topics.
func (s *Server) SystemTopics(who access.Principal) (topics []string, brokerAddr string, err error) {
	if err := who.Needs(acl.Monitor); err != nil {
		return nil, "", err
	}
	clusters := map[string]bool{}
	for _, g := range s.Groups(who) {
		topics, clusters[g.Cluster] = append(topics, g.Name), true
	}
	topics = slices.AppendSeq(topics, maps.Keys(clusters))
	slices.Sort(topics)
	return topics, s.ownGroup(s.replica.Routes()).Addrs[MasterID], nil
}

// Setting returns one of the key-value settings.
func (s *Server) Setting(who access.Principal, namespace, key string) (string, error) {
	if err := who.Needs(acl.Monitor); err != nil {
		return "", err
	}
	value, found := s.replica.Routes().KV[namespace][key]
	if !found {
		return "", message.Errorf(message.NotFound, "no such setting")
	}
	return value, nil
}
