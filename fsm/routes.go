package fsm

import (
	"maps"
	"slices"
)

// Routes is the name server's tables. The group's own topics are not repeated
// here: routes take them from the state.
type Routes struct {
	// Changed is the index of the last entry that may have changed any route.
	Changed uint64 `json:"changed"`
	// Nodes is the broker address of each of this group's members that is
	// serving, by name.
	Nodes map[string]string `json:"nodes"`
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
	Members map[string]Broker        `json:"members"`
	Topics  map[string]TopicSettings `json:"topics"`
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

// routes returns the tables for a change.
func (a *applier) routes() *Routes {
	a.Routes.Changed = a.Index
	return &a.Routes
}

// SetNodes replaces Routes.Nodes.
type SetNodes struct {
	Nodes map[string]string `json:"nodes"`
}

func (SetNodes) kind() kind { return kindSetNodes }

func (c SetNodes) apply(a *applier) Outcome {
	nodes := a.routes().Nodes
	clear(nodes)
	maps.Copy(nodes, c.Nodes)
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
		a.routes().FilterServers = slices.Insert(a.Routes.FilterServers, at, c.Addr)
	default:
		a.routes().FilterServers = slices.Delete(a.Routes.FilterServers, at, at+1)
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
	g := a.Routes.Brokers[c.Name]
	if g == nil {
		g = &BrokerGroup{Members: map[string]Broker{}, Topics: map[string]TopicSettings{}}
	}
	for addr, b := range g.Members {
		// A deposed master that is late to learn it must not take id 0 back.
		if addr != c.Addr && b.ID == c.Broker.ID && b.Version.StateVersion > c.Broker.Version.StateVersion {
			return Stale
		}
	}
	maps.DeleteFunc(g.Members, func(_ string, b Broker) bool { return b.ID == c.Broker.ID })
	g.Cluster, g.Members[c.Addr] = c.Cluster, c.Broker
	maps.Copy(g.Topics, c.Topics)
	a.routes().Brokers[c.Name] = g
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
	routes := a.routes()
	if delete(g.Members, c.Addr); len(g.Members) == 0 {
		delete(routes.Brokers, c.Name)
		delete(routes.ReadOnly, c.Name)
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
	for _, g := range a.routes().Brokers {
		if c.Cluster == "" || c.Cluster == g.Cluster {
			delete(g.Topics, c.Topic)
		}
	}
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
		delete(a.routes().ReadOnly, c.Name)
	} else {
		a.routes().ReadOnly[c.Name] = true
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
	kv := a.routes().KV
	if kv[c.Namespace] == nil {
		kv[c.Namespace] = map[string]string{}
	}
	kv[c.Namespace][c.Key] = c.Value
	if c.Value == "" {
		delete(kv[c.Namespace], c.Key)
	}
	if len(kv[c.Namespace]) == 0 {
		delete(kv, c.Namespace)
	}
	return Done
}
