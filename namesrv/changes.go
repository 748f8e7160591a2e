package namesrv

import (
	"maps"
	"slices"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/housekeeping"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/raftlog"
)

// Conn is one connection's standing with the name server, for one leadership.
type Conn struct {
	server  *Server
	lead    *raftlog.Leadership
	brokers *housekeeping.Brokers
	peer    housekeeping.BrokerConn
}

// Connect starts a connection's standing. peer is closed if its brokers fall silent.
func (s *Server) Connect(lead *raftlog.Leadership, peer housekeeping.BrokerConn) *Conn {
	return &Conn{server: s, lead: lead, brokers: s.brokers.Get(lead), peer: peer}
}

// Closed says that the peer has hung up, which takes its brokers out of the routes.
func (c *Conn) Closed() error { return c.brokers.Closed(c.peer) }

// Detach says that the connection has left this leadership, which tells nothing about the peer.
func (c *Conn) Detach() { c.brokers.Detach(c.peer) }

// Editor changes the tables for one request. Each change sets a value, so it may be repeated.
type Editor struct{ conn *Conn }

// Edit is the only way to an Editor. It takes an admin, since whoever registers a broker
// is sent other accounts' messages.
func (c *Conn) Edit(who access.Principal) (Editor, error) {
	if err := who.Needs(acl.Admin); err != nil {
		return Editor{}, err
	}
	return Editor{c}, nil
}

// Master is where a slave replicates from.
type Master struct{ Addr, HAAddr string }

// Register adds a broker of another group, or updates it, and takes over change.Topics.
// A slave is told its master, if there is one.
func (e Editor) Register(change fsm.RegisterBroker) (Master, error) {
	s := e.conn.server
	if err := message.CheckAddr(change.Addr); err != nil {
		return Master{}, err
	}
	if change.Name == s.opts.BrokerName {
		return Master{}, s.checkOwn(change.Addr)
	}
	if change.Broker.ID != MasterID {
		change.Topics = nil
	}
	for name, settings := range change.Topics { // keep only what routes need
		settings.FilterType, settings.Attributes = "", nil
		change.Topics[name] = settings
	}
	if err := checkRegistration(s.replica.Routes(), &change, routesLimit()); err != nil {
		return Master{}, err
	}
	err := e.conn.brokers.Register(housekeeping.BrokerKey{Name: change.Name, Addr: change.Addr}, e.conn.peer, func(isNew bool) fsm.Commands {
		if isNew {
			return fsm.Encode(change)
		}
		return newsIn(change, s.replica.Routes().Group(change.Name))
	})
	if err != nil || change.Broker.ID == MasterID {
		return Master{}, err
	}
	for addr, b := range s.replica.Routes().Group(change.Name).Members {
		if b.ID == MasterID {
			return Master{Addr: addr, HAAddr: b.HAAddr}, nil
		}
	}
	return Master{}, nil
}

// newsIn returns the command for what a registration adds to its group, or nil.
func newsIn(change fsm.RegisterBroker, g fsm.BrokerGroup) fsm.Commands {
	known, found := g.Members[change.Addr]
	if found && known.ID == change.Broker.ID {
		// A broker registers with every member, so an older version can come late.
		if was, now := known.Version, change.Broker.Version; now.Counter < was.Counter && now.Timestamp < was.Timestamp {
			return nil
		}
		maps.DeleteFunc(change.Topics, func(name string, settings fsm.TopicSettings) bool {
			stored, _ := g.Topics.Get(name)
			return stored.Equal(settings)
		})
	}
	if found && known.Equal(change.Broker) && g.Cluster == change.Cluster && len(change.Topics) == 0 {
		return nil
	}
	return fsm.Encode(change)
}

// checkOwn lets this group list its own name servers in --namesrv, but no other
// broker take its name.
func (s *Server) checkOwn(addr string) error {
	if slices.Contains(slices.Collect(maps.Values(s.replica.Routes().Nodes)), addr) {
		return nil
	}
	return message.Errorf(message.Failed, "broker name %s belongs to the group that runs this name server", s.opts.BrokerName)
}

// Unregister takes a broker out of the routes.
func (e Editor) Unregister(key housekeeping.BrokerKey) error { return e.conn.brokers.Unregister(key) }

// Heartbeat keeps a registered broker in the routes. It returns the version of the
// topics that the broker last registered.
func (e Editor) Heartbeat(key housekeeping.BrokerKey) (version fsm.Version, registered bool) {
	e.conn.brokers.Heard(key, e.conn.peer)
	b, registered := e.conn.server.replica.Routes().Group(key.Name).Members[key.Addr]
	return b.Version, registered
}

// DeleteTopic removes a topic from the registered groups of a cluster, or with none named of all.
func (e Editor) DeleteTopic(topic, cluster string) error {
	if err := message.CheckTopic(topic); err != nil {
		return err
	}
	return e.conn.lead.Change(fsm.DeleteRoute{Topic: topic, Cluster: cluster})
}

// SetWritable shows or hides a group's write permission in its routes, and returns how many those are.
func (e Editor) SetWritable(name string, writable bool) (topics int, err error) {
	s := e.conn.server
	topics = s.replica.Routes().Group(name).Topics.Len()
	if name == s.opts.BrokerName {
		own, _ := s.replica.RoutedTopics()
		topics = len(own)
	}
	if topics == 0 {
		return 0, nil
	}
	return topics, e.conn.lead.Change(fsm.SetWritable{Name: name, Writable: writable})
}

// SetSetting stores a key-value setting, or removes it if value is empty.
func (e Editor) SetSetting(namespace, key, value string) error {
	change := fsm.SetKV{Namespace: namespace, Key: key, Value: value}
	if err := checkSetting(e.conn.server.replica.Routes(), change); err != nil {
		return err
	}
	return e.conn.lead.Change(change)
}
