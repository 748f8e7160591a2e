package remotingfront

import (
	"cmp"
	"net/netip"

	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/groups"
	"github.com/keelmq/keelmq/front/convert"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

const (
	maxHeartbeatSize = 4 << 20
	// portField, which the edge adds to a heartbeat, is groups.Heartbeat.Port.
	portField = "keelmqPort"
)

// Addr, Principal, NotifyRebalance and Close implement groups.Client.

func (s *session) Addr() netip.AddrPort { return s.caller.Addr() }
func (s *session) Principal() access.Principal {
	return s.front.core.Rights.Of(s.account.Load(), s.conn.ID)
}
func (s *session) Close() { s.caller.Close() }

func (s *session) NotifyRebalance(group string) {
	// Clients also rebalance on a timer.
	_ = s.caller.Notify(remoting.NewCommand(remoting.NotifyConsumersChanged, remoting.ConsumerGroupHeader{Group: group}.Fields()...))
}

func parseHeartbeat(body []byte) (beat remoting.HeartbeatData, err error) {
	if len(body) > maxHeartbeatSize {
		return beat, message.Errorf(message.Invalid, "the heartbeat has %d bytes, and the limit is %d", len(body), maxHeartbeatSize)
	}
	if err := remoting.Unmarshal(body, &beat); err != nil {
		return beat, err
	}
	return beat, groups.CheckHeartbeat(beat.ClientID, len(beat.Producers), len(beat.Consumers))
}

func (s *session) heartbeat(who access.Principal, request *remoting.Command) (*remoting.Command, error) {
	body, err := parseHeartbeat(request.Body)
	if err != nil {
		return nil, err
	}
	beat := groups.Heartbeat{
		Client:    fsm.Client{ClientID: body.ClientID, Addr: s.Addr().String(), Language: request.Language.String(), Version: request.Version},
		Namespace: request.Fields.Get(namespaceField), Port: request.Fields.Get(portField), Replay: request.Fields.Get(remoting.ReplayField) != "",
	}
	for _, p := range body.Producers {
		beat.ProducerGroups = append(beat.ProducerGroups, p.Group)
	}
	for _, c := range body.Consumers {
		beat.Consumers = append(beat.Consumers, convert.StoredConsumer(c))
	}
	return nil, s.subjects.Groups.Heartbeat(s.conn, who, beat)
}

func (s *session) unregister(who access.Principal, request *remoting.Command) (*remoting.Command, error) {
	return nil, s.subjects.Groups.Leave(s.conn, who, groups.Departure(remoting.DecodeUnregister(request)))
}

func (s *session) registerFilterServer(who access.Principal, request *remoting.Command) (*remoting.Command, error) {
	err := s.subjects.Groups.RegisterFilterServer(s.conn, who, remoting.DecodeFilterServer(request).Addr)
	return remoting.OK(remoting.Number("brokerId", remoting.MasterID), remoting.Text("brokerName", s.front.opts.BrokerName)), err
}

// end releases the held pulls and, if the client hung up, removes it wherever this was its last connection.
func (s *session) end(_ access.Principal, request *remoting.Command) (*remoting.Command, error) {
	s.cancel()
	if request.Fields.Get("closed") != "true" {
		return nil, nil
	}
	return nil, s.conn.HungUp()
}

func (s *session) Detach() {
	s.cancel()
	s.conn.Detach()
}

func (s *session) consumerList(who access.Principal, request *remoting.Command) (*remoting.Command, error) {
	group := remoting.DecodeConsumerGroup(request).Group
	ids, err := s.subjects.Groups.MemberIDs(who, group)
	if len(ids) == 0 {
		return nil, cmp.Or(err, message.Errorf(message.Failed, "group %.140q has no live member", group))
	}
	return remoting.JSONReply(remoting.ConsumerList{ClientIDs: ids}), nil
}

func (s *session) consumerConnections(who access.Principal, request *remoting.Command) (*remoting.Command, error) {
	group := remoting.DecodeConsumerGroup(request).Group
	members, err := s.subjects.Groups.Members(who, group)
	if len(members) == 0 {
		return nil, cmp.Or(err, message.Errorf(message.Offline, "group %.140q has no live member", group))
	}
	body := remoting.ConsumerConnections{Subscriptions: map[string]remoting.Subscription{}, Conflict: s.subjects.Groups.Conflict(group)}
	for _, member := range members {
		c := &member.Consumer
		body.Connections = append(body.Connections, remoting.Connection(member.Client))
		body.ConsumeType, body.MessageModel, body.ConsumeFrom = remoting.Enum(c.ConsumeType), remoting.Enum(c.MessageModel), remoting.Enum(c.ConsumeFrom)
		for _, sub := range c.Subscriptions {
			if sub.Version >= body.Subscriptions[sub.Topic].Version {
				body.Subscriptions[sub.Topic] = remoting.Subscription(sub)
			}
		}
	}
	return remoting.JSONReply(body), nil
}

func (s *session) producerConnections(who access.Principal, request *remoting.Command) (*remoting.Command, error) {
	group := request.Fields.Get("producerGroup")
	clients, err := s.subjects.Groups.ProducersIn(who, group)
	if len(clients) == 0 {
		return nil, cmp.Or(err, message.Errorf(message.Failed, "producer group %.140q has no live member", group))
	}
	var body remoting.ProducerConnections
	for _, client := range clients {
		body.Connections = append(body.Connections, remoting.Connection(client))
	}
	return remoting.JSONReply(body), nil
}
