package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// Permission says what clients may do with a topic.
type Permission int32

// The permissions.
const (
	ReadWrite Permission = message.PermReadWrite
	ReadOnly  Permission = message.PermRead
	WriteOnly Permission = message.PermWrite
)

// String returns "rw", "r", "w" or "none".
func (p Permission) String() string {
	return cmp.Or(map[Permission]string{ReadWrite: "rw", ReadOnly: "r", WriteOnly: "w"}[p], "none")
}

// MarshalText writes what String returns.
func (p Permission) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// TopicSettings is what CreateTopic and UpdateTopic set. A zero field means the
// default to the first, and no change to the second.
type TopicSettings struct {
	// Queues is the number on each broker group. The default is 8.
	Queues int
	// Permission is ReadWrite by default.
	Permission Permission
}

// Topic is one broker group's share of a topic.
type Topic struct {
	Name        string     `json:"name"`
	Broker      string     `json:"broker"`
	ReadQueues  int        `json:"readQueues"`
	WriteQueues int        `json:"writeQueues"`
	Permission  Permission `json:"permission"`
}

// QueueInfo is the span of messages that a queue holds.
type QueueInfo struct {
	Queue
	// MinOffset is the oldest message, and MaxOffset the next to be stored.
	MinOffset  int64     `json:"minOffset"`
	MaxOffset  int64     `json:"maxOffset"`
	LastStored time.Time `json:"lastStored,omitzero"`
}

// Topics lists every topic, those of the system too, by name and broker group.
func (c *Client) Topics(ctx context.Context) ([]Topic, error) {
	brokers, err := c.names.cluster(ctx)
	if err != nil {
		return nil, err
	}
	var topics []Topic
	for _, broker := range brokers {
		table, err := decode[remoting.TopicTable](c.admin.call(ctx, broker.Name, remoting.NewCommand(remoting.GetAllTopicConfig)))
		if err != nil {
			return nil, err
		}
		for name, t := range table.Topics {
			topics = append(topics, Topic{name, broker.Name, int(t.ReadQueues), int(t.WriteQueues), Permission(t.Perm) & ReadWrite})
		}
	}
	slices.SortFunc(topics, compareTopics)
	return topics, nil
}

func compareTopics(a, b Topic) int {
	return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Broker, b.Broker))
}

// Topic returns a topic's settings on each broker group that has it.
func (c *Client) Topic(ctx context.Context, name string) ([]Topic, error) {
	if err := invalidName(message.CheckTopic(name)); err != nil {
		return nil, err
	}
	route, err := c.names.route(ctx, name)
	return sharesOf(name, route), err
}

func sharesOf(name string, route remoting.Route) (shares []Topic) {
	for _, q := range route.Queues {
		shares = append(shares, Topic{name, q.BrokerName, int(q.ReadQueues - q.Draining), int(q.WriteQueues), Permission(q.Perm) & ReadWrite})
	}
	slices.SortFunc(shares, compareTopics)
	return shares
}

// TopicQueues returns what each of a topic's queues holds.
func (c *Client) TopicQueues(ctx context.Context, name string) ([]QueueInfo, error) {
	shares, err := c.Topic(ctx, name)
	if err != nil {
		return nil, err
	}
	var queues []QueueInfo
	for _, share := range shares {
		stats, err := decode[remoting.TopicStats](c.admin.call(ctx, share.Broker,
			remoting.NewCommand(remoting.GetTopicStats, remoting.StatsTopicHeader{Topic: name}.Fields()...)))
		if err != nil {
			return nil, err
		}
		for _, queue := range slices.SortedFunc(maps.Keys(stats.Queues), Queue.Compare) {
			span := stats.Queues[queue]
			info := QueueInfo{Queue: queue, MinOffset: span.Min, MaxOffset: span.Max}
			if span.LastUpdate > 0 {
				info.LastStored = time.UnixMilli(span.LastUpdate)
			}
			queues = append(queues, info)
		}
	}
	return queues, nil
}

func (s TopicSettings) check() error {
	if s.Queues < 0 || s.Queues > message.MaxQueuesPerTopic || s.Permission&^ReadWrite != 0 {
		return invalid("a topic has 1 to %d queues, and is ReadWrite, ReadOnly or WriteOnly", message.MaxQueuesPerTopic)
	}
	return nil
}

func (s TopicSettings) applyTo(t Topic) Topic {
	t.ReadQueues, t.WriteQueues = cmp.Or(s.Queues, t.ReadQueues), cmp.Or(s.Queues, t.WriteQueues)
	t.Permission = cmp.Or(s.Permission, t.Permission)
	return t
}

// CreateTopic creates a topic on every broker group. It may be repeated, but
// fails with [ErrTopicExists] if the topic has other settings than those given.
func (c *Client) CreateTopic(ctx context.Context, name string, settings TopicSettings) error {
	if err := settings.check(); err != nil {
		return err
	}
	existing, err := c.Topic(ctx, name)
	if err != nil && !errors.Is(err, ErrTopicNotFound) {
		return err
	}
	for _, t := range existing {
		if settings.applyTo(t) != t {
			return fmt.Errorf("%w: %s has %d queues and permission %v on %s", ErrTopicExists, name, t.WriteQueues, t.Permission, t.Broker)
		}
	}
	brokers, err := c.names.cluster(ctx)
	if err != nil {
		return err
	}
	if len(brokers) == 0 {
		return fmt.Errorf("%w: no broker has registered with the name servers", ErrUnavailable)
	}
	var missing []Topic
	for _, broker := range brokers {
		if !slices.ContainsFunc(existing, func(t Topic) bool { return t.Broker == broker.Name }) {
			missing = append(missing, settings.applyTo(Topic{name, broker.Name, 8, 8, ReadWrite}))
		}
	}
	return c.putTopic(ctx, name, missing)
}

// UpdateTopic changes an existing topic. Another number of queues maps order
// keys to other queues, and after a lower one consumers still read the rest until their messages expire.
func (c *Client) UpdateTopic(ctx context.Context, name string, settings TopicSettings) error {
	if err := settings.check(); err != nil {
		return err
	}
	shares, err := c.Topic(ctx, name)
	if err != nil {
		return err
	}
	for i := range shares {
		shares[i] = settings.applyTo(shares[i])
	}
	return c.putTopic(ctx, name, shares)
}

func (c *Client) putTopic(ctx context.Context, name string, shares []Topic) error {
	for _, t := range shares {
		header := remoting.UpdateTopicHeader{Topic: name, ReadQueues: int32(t.ReadQueues), WriteQueues: int32(t.WriteQueues), Perm: int32(t.Permission)}
		_, err := c.admin.call(ctx, t.Broker, remoting.NewCommand(remoting.UpdateTopic, header.Fields()...))
		if err != nil {
			return err
		}
	}
	return c.awaitRoutes(ctx, name, func(seen []Topic) bool {
		return !slices.ContainsFunc(shares, func(t Topic) bool { return !slices.ContainsFunc(seen, t.shownBy) })
	})
}

// shownBy allows for a RocketMQ name server, in whose routes draining queues count as read queues.
func (t Topic) shownBy(route Topic) bool {
	route.ReadQueues = min(route.ReadQueues, t.ReadQueues)
	return route == t
}

// DeleteTopic deletes a topic and its messages from every broker group.
func (c *Client) DeleteTopic(ctx context.Context, name string) error {
	shares, err := c.Topic(ctx, name)
	if err != nil {
		return err
	}
	topic := remoting.Text("topic", name)
	for _, t := range shares {
		if _, err := c.admin.call(ctx, t.Broker, remoting.NewCommand(remoting.DeleteTopicInBroker, topic)); err != nil {
			return err
		}
	}
	request := remoting.NewCommand(remoting.DeleteTopicInNamesrv, remoting.DeleteRouteHeader{Topic: name}.Fields()...)
	if _, err := c.names.call(ctx, request); err != nil {
		return err
	}
	// RocketMQ's name servers do not tell each other. One that is down forgets by itself.
	_ = inParallel(c.names.addrs, func(addr string) error {
		_, err := c.names.askOne(ctx, addr, request)
		return err
	})
	return c.awaitRoutes(ctx, name, func(seen []Topic) bool { return len(seen) == 0 })
}

// awaitRoutes waits until each name server that answers shows a change, so that
// whichever of them a client asks next knows of it.
func (c *Client) awaitRoutes(ctx context.Context, topic string, shows func([]Topic) bool) error {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	return inParallel(c.names.addrs, func(addr string) error {
		for failures := 0; ; failures++ {
			reply, err := c.names.askOne(ctx, addr, routeRequest(topic))
			answered := err == nil
			var route remoting.Route
			if answered && reply.Code == remoting.Success {
				if route, err = decode[remoting.Route](reply, nil); err != nil {
					return err
				}
			}
			if !answered || shows(sharesOf(topic, route)) {
				return nil
			}
			if !sleep(ctx, backoff(failures/2)) {
				return gaveUp(ctx, fmt.Errorf("the brokers have made the change, but name server %s does not show it yet", addr))
			}
		}
	})
}
