package grpcfront

import (
	"maps"
	"net/netip"
	"slices"

	v2 "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"

	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/topics"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

const (
	// maxListedQueues keeps routes small. The broker picks a send's queue, and a receive reads all.
	maxListedQueues = 64
	// anyQueue is the ID under which a push consumer is assigned all queues.
	anyQueue = -1
)

func (c *call) queryRoute(body []byte) error {
	request, err := decode[v2.QueryRouteRequest](body)
	if err != nil {
		return err
	}
	topic, err := c.findTopic(request.Topic)
	if err != nil {
		return err
	}
	settings, broker := &topic.Settings, c.broker(request.Endpoints)
	writable := settings.WriteQueues
	if settings.Perm&message.PermWrite == 0 || c.conn.front.replica.Routes().ReadOnly[broker.Name] {
		writable = 0
	}
	readable := topic.Readable
	if settings.Perm&message.PermRead == 0 {
		readable = 0
	}
	response := &v2.QueryRouteResponse{Status: ok}
	for id := range min(max(readable, writable, 1), maxListedQueues) {
		response.MessageQueues = append(response.MessageQueues, &v2.MessageQueue{
			Topic: request.Topic, Id: id, Permission: permission(id < readable, id < writable), Broker: broker, AcceptMessageTypes: acceptedTypes(*settings),
		})
	}
	return c.write(response)
}

func permission(read, write bool) v2.Permission {
	switch {
	case read && write:
		return v2.Permission_READ_WRITE
	case read:
		return v2.Permission_READ
	case write:
		return v2.Permission_WRITE
	}
	return v2.Permission_NONE
}

// mixedTypes lacks PRIORITY, which would make Java 5.0 reject the whole route.
var mixedTypes = []v2.MessageType{v2.MessageType_NORMAL, v2.MessageType_FIFO, v2.MessageType_DELAY, v2.MessageType_TRANSACTION}

func acceptedTypes(topic fsm.TopicSettings) []v2.MessageType {
	if declared, isOne := v2.MessageType_value[topics.MessageType(topic)]; isOne {
		return []v2.MessageType{v2.MessageType(declared)}
	}
	return mixedTypes
}

// queryAssignment gives every push consumer the whole topic. The broker keeps the order
// of each message group by itself, so a FIFO group needs no division either.
func (c *call) queryAssignment(body []byte) error {
	request, err := decode[v2.QueryAssignmentRequest](body)
	if err != nil {
		return err
	}
	// It does not wait for an election: if the call is cut off, Go's push consumer stops for 5 s.
	topic, found := c.conn.front.replica.RoutedTopic(request.Topic.GetName())
	if !found {
		if topic, err = c.findTopic(request.Topic); err != nil {
			return err
		}
	}
	response := &v2.QueryAssignmentResponse{Status: ok}
	if topic.Settings.Perm&message.PermRead != 0 {
		response.Assignments = []*v2.Assignment{{MessageQueue: &v2.MessageQueue{
			Topic: request.Topic, Id: anyQueue, Permission: v2.Permission_READ_WRITE,
			Broker: c.broker(request.Endpoints), AcceptMessageTypes: acceptedTypes(topic.Settings),
		}}}
	}
	return c.write(response)
}

// findTopic asks the leader only if this node's replica lacks the topic or is behind. As with the name
// server, every principal may ask.
func (c *call) findTopic(name *v2.Resource) (topic fsm.RoutedTopic, err error) {
	if err := message.CheckTopic(name.GetName()); err != nil {
		return topic, refuse(v2.Code_ILLEGAL_TOPIC, "%v", err)
	}
	f := c.conn.front
	topic, found := f.replica.RoutedTopic(name.Name)
	if found && f.serving() {
		return topic, nil
	}
	c.endTurn()
	var leaders fsm.RoutedTopic
	err = c.conn.askJSON(c.command(codeFindTopic, encode(name)), &leaders)
	if found && err != nil && isTransient(err) { // on any error, Go's push consumer stops until its next lookup
		return topic, nil
	}
	return leaders, err
}

func (s *session) findTopic(who access.Principal, request *remoting.Command) ([]byte, error) {
	name, err := decode[v2.Resource](request.Body)
	if err != nil {
		return nil, err
	}
	if err := s.subjects.Producing.CreateTopic(who, name.ResourceNamespace, name.Name); err != nil {
		return nil, err
	}
	topic, found := s.front.replica.RoutedTopic(name.Name)
	if !found {
		return nil, topics.NotFound(name.Name)
	}
	return remoting.Marshal(topic), nil
}

func (c *call) broker(asked *v2.Endpoints) *v2.Broker {
	f := c.conn.front
	if len(asked.GetAddresses()) == 0 {
		asked = endpointsOf(c.conn.local)
	}
	if c.language() != nodeJS { // it takes a list for one host name
		asked = withOtherNodes(asked, f.replica.Routes().GRPCNodes)
	}
	return &v2.Broker{Name: f.opts.BrokerName, Endpoints: asked}
}

// withOtherNodes adds the other members to the address of one, so that its client can move on by
// itself. The list is the same while members stop and start, since a new one would make clients reconnect.
// Anything else that a client was given stays as it is: a list, a name, a balancer or a mapped port.
func withOtherNodes(asked *v2.Endpoints, nodes map[string]string) *v2.Endpoints {
	if len(asked.Addresses) != 1 {
		return asked
	}
	host := asked.Addresses[0].Host
	if host == "localhost" {
		host = "127.0.0.1"
	}
	ip, _ := netip.ParseAddr(host) // that of a name is no member's
	first := netip.AddrPortFrom(ip, uint16(asked.Addresses[0].Port))
	all, isMember := []netip.AddrPort{first}, false
	for _, name := range slices.Sorted(maps.Keys(nodes)) {
		addr, err := netip.ParseAddrPort(nodes[name])
		switch {
		case err != nil: // the protocol has no list of names
		case addr == first:
			isMember = true
		case addr.Addr().Is4() == ip.Is4() && !slices.Contains(all, addr):
			all = append(all, addr)
		}
	}
	if !isMember || len(all) == 1 {
		return asked
	}
	return endpointsOf(all...)
}

// endpointsOf takes addresses of one family.
func endpointsOf(addrs ...netip.AddrPort) *v2.Endpoints {
	endpoints := &v2.Endpoints{Scheme: v2.AddressScheme_IPv6}
	if addrs[0].Addr().Is4() {
		endpoints.Scheme = v2.AddressScheme_IPv4
	}
	for _, addr := range addrs {
		endpoints.Addresses = append(endpoints.Addresses, &v2.Address{Host: addr.Addr().String(), Port: int32(addr.Port())})
	}
	return endpoints
}
