package namesrv

import (
	"cmp"
	"maps"
	"strconv"
	"strings"
	"sync"

	"github.com/keelmq/keelmq/front/convert"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/housekeeping"
	"github.com/keelmq/keelmq/internal/relay"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/raftlog"
	"github.com/keelmq/keelmq/remoting"
)

const maxBrokers = 10_000

type brokerKey struct{ name, addr string }

func keyOf(request *remoting.Command) brokerKey {
	return brokerKey{strings.Clone(request.Fields.Get("brokerName")), strings.Clone(request.Fields.Get("brokerAddr"))}
}

// leader is the name server's state for one leadership. Registrations and removals
// are submitted under its lock, so the log has them in the order they were decided.
type leader struct {
	*Server
	lead *raftlog.Leadership
	mu   sync.Mutex
	live *housekeeping.Tracker[brokerKey, *session]
}

func (s *Server) newLeader(lead *raftlog.Leadership) *leader {
	l := &leader{Server: s, lead: lead, live: housekeeping.NewTracker[brokerKey, *session](s.opts.ScanInterval, s.opts.BrokerExpiry)}
	s.replica.View(func(state *fsm.State) {
		for name, g := range state.Routes.Brokers {
			for addr := range g.Members {
				l.live.Adopt(brokerKey{name, addr})
			}
		}
	})
	return l
}

// remove logs the departure of the brokers that choose has taken out of the tracker.
func (l *leader) remove(why string, choose func() []brokerKey) error {
	l.mu.Lock()
	keys := choose()
	if len(keys) == 0 {
		l.mu.Unlock()
		return nil
	}
	var commands fsm.Commands
	for _, key := range keys {
		commands = commands.Change(fsm.UnregisterBroker{Name: key.name, Addr: key.addr})
	}
	wait := l.lead.Start(commands)
	l.mu.Unlock()
	if _, err := wait(); err != nil {
		return err
	}
	for _, key := range keys {
		l.opts.Logger.Info("removed a broker from the routes", "name", key.name, "address", key.addr, "because", why)
	}
	return nil
}

func (l *leader) scan() {
	housekeeping.Every(l.lead.Context(), l.opts.ScanInterval, func() {
		var silent []*session
		err := l.remove("it is silent", func() (expired []brokerKey) {
			expired, silent = l.live.Scan()
			return expired
		})
		for _, s := range silent {
			if err == nil {
				s.caller.Close()
			}
		}
	})
}

// session serves one connection's changes, one at a time.
type session struct {
	*leader
	caller relay.Caller
}

var writes = map[remoting.Code]func(*session, *remoting.Command) (*remoting.Command, error){
	remoting.RegisterBroker:       (*session).register,
	remoting.UnregisterBroker:     (*session).unregister,
	remoting.QueryDataVersion:     (*session).dataVersion,
	remoting.BrokerHeartbeat:      (*session).heartbeat,
	remoting.EndSession:           (*session).end,
	remoting.DeleteTopicInNamesrv: (*session).deleteTopic,
	remoting.WipeWritePerm:        (*session).setWritable,
	remoting.AddWritePerm:         (*session).setWritable,
	remoting.PutKVConfig:          (*session).setKV,
	remoting.DeleteKVConfig:       (*session).setKV,
}

// Session implements relay.Service.
func (s *Server) Session(lead *raftlog.Leadership, caller relay.Caller) relay.Session {
	return &session{s.leaders.Get(lead), caller}
}

func (s *session) Handle(request *remoting.Command, responder relay.Responder) {
	switch write := writes[request.Code]; {
	case s.lead.Context().Err() != nil:
		responder.Bounce()
	case write == nil:
		responder.Reply(remoting.NotSupported(request.Code))
	default:
		var reply *remoting.Command
		err := s.authorize(request)
		if err == nil {
			reply, err = write(s, request)
		}
		relay.Respond(responder, reply, raftlog.Repeatable(err))
	}
}

func (s *session) Detach() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.live.Detach(s)
}

func (s *session) end(request *remoting.Command) (*remoting.Command, error) {
	if request.Fields.Get("closed") != "true" {
		return nil, nil
	}
	return nil, s.remove("its connection closed", func() []brokerKey { return s.live.Closed(s) })
}

func (s *session) unregister(request *remoting.Command) (*remoting.Command, error) {
	return nil, s.remove("it unregistered", func() []brokerKey {
		key := keyOf(request)
		if !s.live.Has(key) {
			return nil
		}
		s.live.Remove(key)
		return []brokerKey{key}
	})
}

func (s *session) heartbeat(request *remoting.Command) (*remoting.Command, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if key := keyOf(request); s.live.Has(key) {
		s.live.Touch(key, s)
	}
	return nil, nil
}

// stored returns a broker's registration, and the master of its group.
func (l *leader) stored(key brokerKey) (b fsm.Broker, found bool, masterAddr string, master fsm.Broker) {
	l.replica.View(func(state *fsm.State) {
		members := cmp.Or(state.Routes.Brokers[key.name], &fsm.BrokerGroup{}).Members
		b, found = members[key.addr]
		for addr, m := range members {
			if m.ID == remoting.MasterID {
				masterAddr, master = addr, m
			}
		}
	})
	return b, found, masterAddr, master
}

func (s *session) dataVersion(request *remoting.Command) (*remoting.Command, error) {
	var version remoting.DataVersion
	if err := remoting.Unmarshal(request.Body, &version); err != nil {
		return nil, err
	}
	b, found, _, _ := s.stored(keyOf(request))
	reply := remoting.OK(remoting.Text("changed", strconv.FormatBool(!found || b.Version != fsm.Version(version))))
	if found {
		reply.Body = remoting.Marshal(remoting.DataVersion(b.Version))
	}
	_, err := s.heartbeat(request)
	return reply, err
}

func (s *session) register(request *remoting.Command) (*remoting.Command, error) {
	change, err := parseRegistration(request)
	if err != nil {
		return nil, err
	}
	key := brokerKey{change.Name, change.Addr}
	if key.name == s.opts.BrokerName {
		return nil, s.checkOwn(key.addr)
	}
	s.replica.View(func(state *fsm.State) { err = roomForRegistration(&state.Routes, &change) })
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	if !s.live.Has(key) && s.live.Len() >= maxBrokers {
		s.mu.Unlock()
		return nil, message.Errorf(message.Failed, "the name server is at its limit of %d brokers", maxBrokers)
	}
	wait := func() ([]fsm.Result, error) { return nil, nil }
	if isNew := s.live.Touch(key, s); isNew || s.differs(&change) {
		wait = s.lead.Start(fsm.Encode(change))
	}
	s.mu.Unlock()
	if _, err := wait(); err != nil {
		return nil, err
	}
	reply := remoting.OK()
	if _, _, addr, master := s.stored(key); addr != "" && change.Broker.ID != remoting.MasterID {
		reply.Fields = remoting.Fields{remoting.Text("masterAddr", addr), remoting.Text("haServerAddr", master.HAAddr)}
	}
	return reply, nil
}

// differs reports whether a registration holds any news, and strips the topics that are none.
func (l *leader) differs(change *fsm.RegisterBroker) (differs bool) {
	l.replica.View(func(state *fsm.State) {
		g := cmp.Or(state.Routes.Brokers[change.Name], &fsm.BrokerGroup{})
		b, found := g.Members[change.Addr]
		// A broker registers with every member, so an older version can come late.
		if was, now := b.Version, change.Broker.Version; found && b.ID == change.Broker.ID && now.Counter < was.Counter && now.Timestamp < was.Timestamp {
			return
		}
		differs = !found || !b.Equal(change.Broker) || g.Cluster != change.Cluster
		if found && b.ID == change.Broker.ID {
			maps.DeleteFunc(change.Topics, func(name string, c fsm.TopicSettings) bool { return g.Topics[name].Equal(c) })
		}
		differs = differs || len(change.Topics) > 0
	})
	return differs
}

// checkOwn lets this group list its own name servers in --namesrv, but no other
// broker take its name.
func (l *leader) checkOwn(addr string) (err error) {
	err = message.Errorf(message.Failed, "broker name %s belongs to the group that runs this name server", l.opts.BrokerName)
	l.replica.View(func(state *fsm.State) {
		for _, own := range state.Routes.Nodes {
			if own == addr {
				err = nil
			}
		}
	})
	return err
}

func parseRegistration(request *remoting.Command) (fsm.RegisterBroker, error) {
	header, key := request.Reader(), keyOf(request)
	change := fsm.RegisterBroker{
		Cluster: header.Text("clusterName"), Name: key.name, Addr: key.addr,
		Broker: fsm.Broker{ID: header.Int64("brokerId"), HAAddr: request.Fields.Get("haServerAddr")},
	}
	header.Text("brokerName")
	if crc := header.Int32Or("bodyCrc32", 0); crc != 0 && crc != message.Checksum(request.Body) {
		return change, message.Errorf(message.Failed, "the body does not match its CRC")
	}
	if request.Fields.Get("compressed") == "true" {
		return change, message.Errorf(message.Failed, "compressed registration is not supported: set compressedRegister=false on the broker")
	}
	var body remoting.Registration
	if err := cmp.Or(header.Err, message.CheckAddr(key.addr), remoting.Unmarshal(request.Body, &body)); err != nil {
		return change, err
	}
	change.Broker.Version, change.Broker.FilterServers = fsm.Version(body.Table.Version), body.FilterServers
	if change.Broker.ID == remoting.MasterID {
		change.Topics = convert.StoredTopics(body.Table.Topics)
		for name, config := range change.Topics { // keep only what routes need
			config.FilterType, config.Attributes, config.Mapping = "", nil, (*fsm.StaticMapping)(body.Table.Mappings[name])
			change.Topics[name] = config
		}
	}
	return change, nil
}

func (s *session) deleteTopic(request *remoting.Command) (*remoting.Command, error) {
	topic := request.Fields.Get("topic")
	if err := message.CheckTopic(topic); err != nil {
		return nil, err
	}
	return nil, s.lead.Change(fsm.DeleteRoute{Topic: topic, Cluster: request.Fields.Get("clusterName")})
}

func (s *session) setWritable(request *remoting.Command) (*remoting.Command, error) {
	name, writable, topics := request.Fields.Get("brokerName"), request.Code == remoting.AddWritePerm, 0
	s.replica.View(func(state *fsm.State) {
		if topics = len(cmp.Or(state.Routes.Brokers[name], &fsm.BrokerGroup{}).Topics); name == s.opts.BrokerName {
			topics = len(state.Topics)
		}
	})
	reply := remoting.OK(remoting.Number("wipeTopicCount", topics), remoting.Number("addTopicCount", topics))
	if topics == 0 {
		return reply, nil
	}
	return reply, s.lead.Change(fsm.SetWritable{Name: name, Writable: writable})
}

func (s *session) setKV(request *remoting.Command) (*remoting.Command, error) {
	header := request.Reader()
	change := fsm.SetKV{Namespace: header.Text("namespace"), Key: header.Text("key")}
	if request.Code == remoting.PutKVConfig {
		change.Value = header.Text("value")
	}
	var err error
	s.replica.View(func(state *fsm.State) { err = cmp.Or(header.Err, roomForSetting(&state.Routes, change)) })
	if err != nil {
		return nil, err
	}
	return nil, s.lead.Change(change)
}
