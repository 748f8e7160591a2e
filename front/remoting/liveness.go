package remotingfront

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/housekeeping"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

const (
	filterServerExpiry = 30 * time.Second
	maxFilterServers   = 256
	// A notice makes each member read the list of all. So a group rests between
	// notices, for longer the larger it is, and one notice covers all changes meanwhile.
	noticeRestPerMember = time.Millisecond
	maxNoticeRest       = 5 * time.Second
)

type role uint8

const (
	consumer role = iota
	producer
	filterServer
)

// memberKey is a client in one of its roles. A filter server's ID is its address.
type memberKey struct {
	role            role
	group, clientID string
}

// liveness is who is alive, and on which connections. Joins and leaves are
// submitted under its lock, so the log has them in the order they were decided.
type liveness struct {
	mu            sync.Mutex
	clients       *housekeeping.Tracker[memberKey, *session]
	filterServers *housekeeping.Tracker[memberKey, *session]
	// producers is by group and client ID. They are not in the log: only their
	// connections matter, and each is announced again to a new leader.
	producers map[string]map[string]fsm.Client
	conflicts map[string]string // the last warning about each group
	notices   housekeeping.Pacer
	// beats numbers the heartbeats, as a clock that is cheap enough for every request.
	beats atomic.Int64
	// claiming lets one namespace at a time take a name.
	claiming sync.Mutex
}

func (l *leader) adoptMembers() {
	live := &l.live
	live.clients = housekeeping.NewTracker[memberKey, *session](l.opts.ScanInterval, l.opts.ClientExpiry)
	live.filterServers = housekeeping.NewTracker[memberKey, *session](l.opts.ScanInterval, min(filterServerExpiry, l.opts.ClientExpiry))
	live.producers, live.conflicts = map[string]map[string]fsm.Client{}, map[string]string{}
	l.replica.View(func(s *fsm.State) {
		for name, g := range s.Groups {
			for id := range g.Members {
				live.clients.Adopt(memberKey{consumer, name, id})
			}
		}
		for _, addr := range s.Routes.FilterServers {
			live.filterServers.Adopt(memberKey{role: filterServer, clientID: addr})
		}
	})
}

// touchProducer notes a producer. One that has sent no heartbeat yet, and so has
// no ID, goes by its address.
func (s *session) touchProducer(group string, client fsm.Client) error {
	if len(group) > maxProducerGroup {
		return message.Errorf(message.Invalid, "a producer group has at most %d bytes", maxProducerGroup)
	}
	key := memberKey{producer, group, client.Addr}.clone()
	if client.ClientID != "" {
		key.clientID = strings.Clone(s.who.Load().Own(client.ClientID))
	}
	if err := s.roomForPresence(key); err != nil {
		return err
	}
	s.live.mu.Lock()
	defer s.live.mu.Unlock()
	s.live.clients.Touch(key, s)
	if s.live.producers[key.group] == nil {
		s.live.producers[key.group] = map[string]fsm.Client{}
	}
	s.live.producers[key.group][key.clientID] = client
	return nil
}

// changeMembers submits changes, of which the first concern the groups given,
// and returns a wait that also tells those groups to rebalance. The caller holds
// the liveness lock.
func (l *leader) changeMembers(changes []fsm.Change, groups []string) (wait func() error) {
	if len(changes) == 0 {
		return func() error { return nil }
	}
	committed := l.lead.Start(fsm.Encode(changes...))
	return func() error {
		results, err := committed()
		if err != nil {
			return err
		}
		for i, group := range groups {
			if results[i].Outcome == fsm.Done {
				l.notifyGroup(group)
			}
		}
		return nil
	}
}

func (l *leader) notifyGroup(group string) {
	group = strings.Clone(group)
	l.live.notices.Do(group, func() time.Duration {
		return min(time.Duration(l.notifyMembers(group))*noticeRestPerMember, maxNoticeRest)
	})
}

func (l *leader) notifyMembers(group string) (count int) {
	if !l.settingsOf(group).Notify || l.lead.Context().Err() != nil {
		return 0
	}
	notice, members := remoting.NewCommand(remoting.NotifyConsumersChanged, remoting.Text("consumerGroup", group)), l.membersOf(group)
	l.live.mu.Lock()
	defer l.live.mu.Unlock()
	for _, id := range members {
		if s, connected := l.live.clients.Conn(memberKey{consumer, group, id}); connected {
			_ = s.caller.Notify(notice) // clients also rebalance on a timer
		}
	}
	return len(members)
}

// evict logs the departure of the members that choose has taken out of the trackers.
func (l *leader) evict(choose func() []memberKey) error {
	var leaves, others []fsm.Change
	var groups []string
	l.live.mu.Lock()
	for _, key := range choose() {
		switch key.role {
		case consumer:
			leaves, groups = append(leaves, fsm.Leave{Group: key.group, ClientID: key.clientID}), append(groups, key.group)
		case filterServer:
			others = append(others, fsm.SetFilterServer{Addr: key.clientID})
		case producer:
			if delete(l.live.producers[key.group], key.clientID); len(l.live.producers[key.group]) == 0 {
				delete(l.live.producers, key.group)
			}
		}
	}
	wait := l.changeMembers(append(leaves, others...), groups)
	l.live.mu.Unlock()
	return wait()
}

func (l *leader) scanClients()       { l.scan(l.live.clients) }
func (l *leader) scanFilterServers() { l.scan(l.live.filterServers) }

func (l *leader) scan(tracker *housekeeping.Tracker[memberKey, *session]) {
	housekeeping.Every(l.lead.Context(), l.opts.ScanInterval, func() {
		var expired []memberKey
		var silent []*session
		err := l.evict(func() []memberKey {
			expired, silent = tracker.Scan()
			return expired
		})
		// A leader that was deposed without knowing it must not disconnect anybody.
		if err != nil || len(expired) == 0 || l.lead.Barrier() != nil {
			return
		}
		for _, key := range expired {
			l.traffic.evictions[key.role].Add(1)
			l.logger.Info("removed a silent client", "client", key.clientID, "group", key.group)
		}
		for _, s := range silent {
			s.caller.Close()
		}
	})
}

// end releases the held pulls and, if the client hung up, removes it wherever
// this was its last connection.
func (s *session) end(request *remoting.Command) (*remoting.Command, error) {
	s.cancel()
	if request.Fields.Get("closed") != "true" {
		return nil, nil
	}
	return nil, s.evict(func() []memberKey {
		return slices.Concat(s.live.clients.Closed(s), s.live.filterServers.Closed(s))
	})
}

func (s *session) Detach() {
	s.cancel()
	s.live.mu.Lock()
	defer s.live.mu.Unlock()
	s.live.clients.Detach(s)
	s.live.filterServers.Detach(s)
}

func filterServerKey(request *remoting.Command) memberKey {
	return memberKey{role: filterServer, clientID: request.Fields.Get("filterServerAddr")}
}

// registerFilterServer only keeps the address, for the routes. No uploaded code is ever run.
func (s *session) registerFilterServer(request *remoting.Command) (*remoting.Command, error) {
	key := filterServerKey(request).clone()
	if err := message.CheckAddr(key.clientID); err != nil {
		return nil, err
	}
	var changes []fsm.Change
	s.live.mu.Lock()
	if s.live.filterServers.Len() >= maxFilterServers && !s.live.filterServers.Has(key) {
		s.live.mu.Unlock()
		return nil, message.Errorf(message.Forbidden, "the broker group is at its limit of %d filter servers", maxFilterServers)
	}
	if s.live.filterServers.Touch(key, s) {
		changes = append(changes, fsm.SetFilterServer{Addr: key.clientID, Live: true})
	}
	wait := s.changeMembers(changes, nil)
	s.live.mu.Unlock()
	return remoting.OK(remoting.Number("brokerId", remoting.MasterID), remoting.Text("brokerName", s.opts.BrokerName)), wait()
}
