package fsm

import (
	"maps"
	"slices"
)

// Routes is the name server's tables. The group's own topics are not repeated
// here: routes take them from the state.
//
// Commit replaces the maps, slices and groups in it, and never changes them. So a copy
// of the struct is a snapshot, which can be read for any time without a lock.
type Routes struct {
	// Changed is the index of the last entry that may have changed any route.
	Changed uint64 `json:"changed"`
	// Nodes is the broker address of each of this group's members that is
	// serving, by name.
	Nodes map[string]string `json:"nodes"`
	// GRPCNodes is the gRPC address of each member that has one, serving or not, by name.
	GRPCNodes map[string]string `json:"grpcNodes,omitempty"`
	// FilterServers is the sorted addresses registered with this group.
	FilterServers []string `json:"filterServers,omitempty"`
	// Brokers is the other groups that have registered, by broker name.
	Brokers map[string]*BrokerGroup `json:"brokers"`
	// ReadOnly is the broker names whose routes show no write permission.
	ReadOnly map[string]bool `json:"readOnly"`
	// KV is RocketMQ's key-value settings, by namespace and key.
	KV map[string]map[string]string `json:"kv"`
}

// BrokerGroup is a master and its slaves.
type BrokerGroup struct {
	Cluster string `json:"cluster"`
	// Members is by address.
	Members map[string]Broker `json:"members"`
	Topics  RouteTable        `json:"topics"`
}

// Broker is one registered broker.
type Broker struct {
	ID            int64    `json:"id"`
	HAAddr        string   `json:"haAddr,omitempty"`
	Version       Version  `json:"version"`
	FilterServers []string `json:"filterServers,omitempty"`
}

// Equal reports whether two registrations say the same.
func (b Broker) Equal(other Broker) bool {
	return b.ID == other.ID && b.HAAddr == other.HAAddr && b.Version == other.Version && slices.Equal(b.FilterServers, other.FilterServers)
}

func newRoutes() Routes {
	return Routes{
		Nodes:    map[string]string{},
		Brokers:  map[string]*BrokerGroup{},
		ReadOnly: map[string]bool{},
		KV:       map[string]map[string]string{},
	}
}

// Group returns a registered group, which is empty if there is none of that name.
func (r Routes) Group(name string) BrokerGroup {
	if g := r.Brokers[name]; g != nil {
		return *g
	}
	return BrokerGroup{}
}

// routes returns the tables for a change.
func (a *applier) routes() *Routes {
	a.Routes.Changed = a.Index
	return &a.Routes
}

// SetNodes replaces Routes.Nodes and Routes.GRPCNodes.
type SetNodes struct {
	Nodes     map[string]string `json:"nodes"`
	GRPCNodes map[string]string `json:"grpcNodes,omitempty"`
}

func (SetNodes) kind() kind { return kindSetNodes }

func (c SetNodes) apply(a *applier) Outcome {
	nodes := map[string]string{}
	maps.Copy(nodes, c.Nodes)
	a.routes().Nodes, a.routes().GRPCNodes = nodes, maps.Clone(c.GRPCNodes)
	return Done
}

// SetFilterServer adds or removes one of this group's filter servers.
type SetFilterServer struct {
	Addr string `json:"addr"`
	Live bool   `json:"live,omitempty"`
}

func (SetFilterServer) kind() kind { return kindSetFilterServer }

func (c SetFilterServer) apply(a *applier) Outcome {
	at, found := slices.BinarySearch(a.Routes.FilterServers, c.Addr)
	switch {
	case found == c.Live:
		return Unchanged
	case c.Live:
		a.routes().FilterServers = slices.Insert(slices.Clone(a.Routes.FilterServers), at, c.Addr)
	default:
		a.routes().FilterServers = slices.Delete(slices.Clone(a.Routes.FilterServers), at, at+1)
	}
	return Done
}

// RegisterBroker adds or updates a broker of another group.
type RegisterBroker struct {
	Cluster string `json:"cluster"`
	Name    string `json:"name"`
	Addr    string `json:"addr"`
	Broker  Broker `json:"broker"`
	// Topics are merged into the group's, since RocketMQ registers a changed
	// topic on its own.
	Topics map[string]TopicSettings `json:"topics,omitempty"`
}

func (RegisterBroker) kind() kind { return kindRegisterBroker }

func (c RegisterBroker) apply(a *applier) Outcome {
	g := a.Routes.Group(c.Name)
	for addr, b := range g.Members {
		// A deposed master that is late to learn it must not take id 0 back.
		if addr != c.Addr && b.ID == c.Broker.ID && b.Version.StateVersion > c.Broker.Version.StateVersion {
			return Stale
		}
	}
	members := withKey(g.Members, c.Addr, c.Broker)
	maps.DeleteFunc(members, func(addr string, b Broker) bool { return addr != c.Addr && b.ID == c.Broker.ID })
	a.routes().Brokers = withKey(a.Routes.Brokers, c.Name, &BrokerGroup{Cluster: c.Cluster, Members: members, Topics: g.Topics.with(c.Topics)})
	return Done
}

// UnregisterBroker removes a broker, and its group with the last one.
type UnregisterBroker struct {
	Name string `json:"name"`
	Addr string `json:"addr"`
}

func (UnregisterBroker) kind() kind { return kindUnregisterBroker }

func (c UnregisterBroker) apply(a *applier) Outcome {
	g := a.Routes.Brokers[c.Name]
	if g == nil {
		return Unchanged
	}
	routes, members := a.routes(), withoutKey(g.Members, c.Addr)
	if len(members) == 0 {
		routes.Brokers, routes.ReadOnly = withoutKey(routes.Brokers, c.Name), withoutKey(routes.ReadOnly, c.Name)
	} else {
		routes.Brokers = withKey(routes.Brokers, c.Name, &BrokerGroup{Cluster: g.Cluster, Members: members, Topics: g.Topics})
	}
	return Done
}

// DeleteRoute removes a topic from the other groups of a cluster, or of all.
type DeleteRoute struct {
	Topic   string `json:"topic"`
	Cluster string `json:"cluster,omitempty"`
}

func (DeleteRoute) kind() kind { return kindDeleteRoute }

func (c DeleteRoute) apply(a *applier) Outcome {
	groups := maps.Clone(a.Routes.Brokers)
	for name, g := range groups {
		if _, has := g.Topics.Get(c.Topic); has && (c.Cluster == "" || c.Cluster == g.Cluster) {
			groups[name] = &BrokerGroup{Cluster: g.Cluster, Members: g.Members, Topics: g.Topics.without(c.Topic)}
		}
	}
	a.routes().Brokers = groups
	return Done
}

// SetWritable shows or hides a group's write permission in all its routes.
type SetWritable struct {
	Name     string `json:"name"`
	Writable bool   `json:"writable,omitempty"`
}

func (SetWritable) kind() kind { return kindSetWritable }

func (c SetWritable) apply(a *applier) Outcome {
	if c.Writable {
		a.routes().ReadOnly = withoutKey(a.Routes.ReadOnly, c.Name)
	} else {
		a.routes().ReadOnly = withKey(a.Routes.ReadOnly, c.Name, true)
	}
	return Done
}

// SetKV stores a setting, or removes it if Value is empty.
type SetKV struct {
	Namespace string `json:"namespace"`
	Key       string `json:"key"`
	Value     string `json:"value,omitempty"`
}

func (SetKV) kind() kind { return kindSetKV }

func (c SetKV) apply(a *applier) Outcome {
	settings := withKey(a.Routes.KV[c.Namespace], c.Key, c.Value)
	if c.Value == "" {
		delete(settings, c.Key)
	}
	kv := withKey(a.Routes.KV, c.Namespace, settings)
	if len(settings) == 0 {
		delete(kv, c.Namespace)
	}
	a.routes().KV = kv
	return Done
}

// withKey returns a copy of a map with one key set.
func withKey[V any](m map[string]V, key string, value V) map[string]V {
	changed := maps.Clone(m)
	if changed == nil {
		changed = map[string]V{}
	}
	changed[key] = value
	return changed
}

// withoutKey returns a map that lacks one key.
func withoutKey[V any](m map[string]V, key string) map[string]V {
	if _, has := m[key]; has {
		m = maps.Clone(m)
		delete(m, key)
	}
	return m
}
