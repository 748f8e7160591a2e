package remotingfront

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/keelmq/keelmq/broker/filter"
	"github.com/keelmq/keelmq/front/convert"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/raftlog"
	"github.com/keelmq/keelmq/remoting"
)

const (
	maxClientID        = 255
	maxGroupsPerClient = 4096
	maxHeartbeatSize   = 4 << 20
	// maxForeignName bounds the name of a subscribed topic, which may be one of another broker.
	maxForeignName = 255
)

// isText reports whether s survives JSON unchanged, and is fit for a log line.
func isText(s string) bool { return utf8.ValidString(s) && !strings.ContainsFunc(s, unicode.IsControl) }

func checkClientID(id string) error {
	if len(id) > maxClientID || !isText(id) {
		return message.Errorf(message.Invalid, "a client ID is text of at most %d bytes", maxClientID)
	}
	return nil
}

func parseHeartbeat(body []byte) (beat remoting.HeartbeatData, err error) {
	if len(body) > maxHeartbeatSize {
		return beat, message.Errorf(message.Invalid, "the heartbeat has %d bytes, and the limit is %d", len(body), maxHeartbeatSize)
	}
	if err := cmp.Or(remoting.Unmarshal(body, &beat), checkClientID(beat.ClientID)); err != nil {
		return beat, err
	}
	if len(beat.Producers)+len(beat.Consumers) > maxGroupsPerClient || beat.ClientID == "" && len(beat.Consumers) > 0 {
		return beat, message.Errorf(message.Invalid, "a heartbeat has a clientID and at most %d groups", maxGroupsPerClient)
	}
	for _, c := range beat.Consumers {
		// Clients send them in no fixed order.
		slices.SortFunc(c.Subscriptions, func(a, b remoting.Subscription) int { return cmp.Compare(a.Topic, b.Topic) })
	}
	return beat, nil
}

func (s *session) connection(request *remoting.Command, clientID string) fsm.Client {
	return fsm.Client{ClientID: clientID, Addr: s.caller.Addr().String(), Language: request.Language.String(), Version: request.Version}
}

func (s *session) heartbeat(request *remoting.Command) (*remoting.Command, error) {
	beat, err := parseHeartbeat(request.Body)
	if err != nil {
		return nil, err
	}
	client := s.connection(request, beat.ClientID)
	// One bad group must not cost the client its others.
	var refused error
	for _, p := range beat.Producers {
		refused = cmp.Or(s.touchProducer(p.Group, client), refused)
	}
	var joins []fsm.Join
	for _, announced := range beat.Consumers {
		c := convert.StoredConsumer(announced)
		member := fsm.Member{Client: client, Consumer: c, Token: strings.Clone(request.Token)}
		err := cmp.Or(s.mayAnnounce(request, beat.ClientID, &c), s.checkGroup(c.Group))
		if err == nil {
			err = s.roomForMember(&member)
		}
		if err == nil {
			err = s.claimForConsumer(request, &c)
		}
		if errors.Is(err, raftlog.ErrNotProposed) {
			return nil, err
		} else if err != nil {
			refused = err
			continue
		}
		joins = append(joins, fsm.Join{Member: member})
		s.mu.Lock()
		s.clientIDs[c.Group] = beat.ClientID
		s.mu.Unlock()
	}
	if err := s.join(joins, request.Fields.Get(remoting.ReplayField) != ""); err != nil {
		return nil, err
	}
	s.takeSeats(request, joins)
	return nil, refused
}

// join notes that consumers are alive, and logs those that are new or have
// changed. A replay is older than what the log has, so it changes no member.
func (s *session) join(joins []fsm.Join, replay bool) error {
	var topics []fsm.Change
	for _, join := range joins {
		if create, needed := s.retryTopicToCreate(join.Member.Consumer.Group); needed {
			topics = append(topics, create)
		}
	}
	var changed []fsm.Change
	var groups []string
	s.live.mu.Lock()
	for _, join := range joins {
		c := &join.Member.Consumer
		isNew := s.live.clients.Touch(memberKey{consumer, c.Group, join.Member.Client.ClientID}, s)
		same := false
		s.replica.View(func(state *fsm.State) {
			if g := state.Groups[c.Group]; g != nil {
				member := g.Members[join.Member.Client.ClientID]
				same = member != nil && (replay || member.SameConsumer(c) && member.Token == join.Member.Token)
			}
		})
		if isNew || !same {
			changed, groups = append(changed, join), append(groups, c.Group)
		}
	}
	wait := s.changeMembers(append(changed, topics...), groups)
	s.live.mu.Unlock()
	if err := wait(); err != nil {
		return err
	}
	for _, group := range groups {
		if !s.stillAgree(group, joins[0].Member.Client.ClientID) {
			s.warnOfConflict(group)
		}
	}
	return nil
}

func unregisteredKeys(request *remoting.Command) []memberKey {
	clientID, producerGroup := request.Fields.Get("clientID"), request.Fields.Get("producerGroup")
	return []memberKey{
		{consumer, request.Fields.Get("consumerGroup"), clientID},
		{producer, producerGroup, clientID},
		{producer, producerGroup, ""},
	}
}

func (s *session) unregister(request *remoting.Command) (*remoting.Command, error) {
	return nil, s.evict(func() []memberKey {
		keys := unregisteredKeys(request)
		keys[1].clientID, keys[2].clientID = s.who.Load().Own(keys[1].clientID), s.caller.Addr().String()
		keys = slices.DeleteFunc(keys, func(key memberKey) bool { return !s.live.clients.Has(key) })
		for _, key := range keys {
			for _, conn := range s.live.clients.Conns(key) {
				if conn.seatOf(key) != nil {
					delete(conn.seats, key.group)
				}
			}
			s.live.clients.Remove(key)
		}
		return keys
	})
}

func (s *session) checkSubscription(request *remoting.Command) (*remoting.Command, error) {
	var config remoting.ClientConfig
	if err := remoting.Unmarshal(request.Body, &config); err != nil {
		return nil, err
	}
	if _, err := filter.Compile(config.Subscription.Type, config.Subscription.Expression); err != nil {
		return nil, message.Errorf(message.BadFilter, "%v", err)
	}
	return nil, nil
}

func (s *session) consumerList(request *remoting.Command) (*remoting.Command, error) {
	name := request.Fields.Get("consumerGroup")
	ids := s.membersOf(name)
	if len(ids) == 0 {
		return nil, message.Errorf(message.Failed, "group %.140q has no live member", name)
	}
	return remoting.JSONReply(remoting.ConsumerList{ClientIDs: ids}), nil
}

func (b *Broker) membersOf(group string) (clientIDs []string) {
	b.replica.View(func(s *fsm.State) {
		if g := s.Groups[group]; g != nil {
			clientIDs = slices.Clone(g.Roster().IDs)
		}
	})
	return clientIDs
}

func (s *session) consumerConnections(request *remoting.Command) (*remoting.Command, error) {
	name := request.Fields.Get("consumerGroup")
	body := remoting.ConsumerConnections{Subscriptions: map[string]remoting.Subscription{}}
	s.replica.View(func(state *fsm.State) {
		g := state.Groups[name]
		if g == nil {
			return
		}
		for _, id := range g.Roster().IDs {
			c := &g.Members[id].Consumer
			body.Connections = append(body.Connections, remoting.Connection(g.Members[id].Client))
			body.ConsumeType, body.MessageModel, body.ConsumeFrom = remoting.Enum(c.ConsumeType), remoting.Enum(c.MessageModel), remoting.Enum(c.ConsumeFrom)
			for _, sub := range c.Subscriptions {
				if sub.Version >= body.Subscriptions[sub.Topic].Version {
					body.Subscriptions[sub.Topic] = remoting.Subscription(sub)
				}
			}
		}
		body.Conflict = conflictIn(g)
	})
	if len(body.Connections) == 0 {
		return nil, message.Errorf(message.Offline, "group %.140q has no live member", name)
	}
	return remoting.JSONReply(body), nil
}

func (s *session) producerConnections(request *remoting.Command) (*remoting.Command, error) {
	group := request.Fields.Get("producerGroup")
	var body remoting.ProducerConnections
	s.live.mu.Lock()
	for _, client := range s.live.producers[group] {
		if client.ClientID != "" {
			body.Connections = append(body.Connections, remoting.Connection(client))
		}
	}
	s.live.mu.Unlock()
	if len(body.Connections) == 0 {
		return nil, message.Errorf(message.Failed, "producer group %.140q has no live member", group)
	}
	slices.SortFunc(body.Connections, func(a, b remoting.Connection) int { return cmp.Compare(a.ClientID, b.ClientID) })
	return remoting.JSONReply(body), nil
}
