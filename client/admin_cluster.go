package client

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// statusTimeout keeps Status quick in an outage, which is when it is needed. It
// allows for a TLS connection and a relayed read, at 200 ms for each round trip.
const statusTimeout = 2 * time.Second

// Broker is a broker group as the name servers know it.
type Broker struct {
	Cluster string `json:"cluster"`
	Name    string `json:"name"`
	// Addrs is the live members' addresses by broker ID. ID 0 leads.
	Addrs map[int64]string `json:"addrs"`
}

// Brokers lists the broker groups by name.
func (c *Client) Brokers(ctx context.Context) ([]Broker, error) {
	groups, err := c.names.cluster(ctx)
	brokers := make([]Broker, len(groups))
	for i, group := range groups {
		brokers[i] = Broker(group)
	}
	return brokers, err
}

// NodeStatus is one keelmq node's view of its group.
type NodeStatus = remoting.NodeStatus

// Status is what the cluster says of itself.
type Status struct {
	// Groups is empty if no name server serves routes.
	Groups      []GroupStatus      `json:"groups"`
	NameServers []NameServerStatus `json:"nameServers"`
}

// GroupStatus is a broker group with its leader's view.
type GroupStatus struct {
	Broker
	// Leader is nil if Err is set. For RocketMQ, Err matches ErrUnsupported.
	Leader *NodeStatus `json:"leader,omitempty"`
	Err    error       `json:"-"`
}

// NameServerStatus is the own view of the node behind a name server address,
// which it gives even when it has no leader.
type NameServerStatus struct {
	Addr string `json:"addr"`
	// Node is nil if Err is set. For RocketMQ, Err matches ErrUnsupported.
	Node *NodeStatus `json:"node,omitempty"`
	Err  error       `json:"-"`
}

// Status asks every name server and broker group once, and takes a few seconds
// at most. What could not be learned is an Err in the result.
func (c *Client) Status(ctx context.Context) Status {
	status := Status{Groups: []GroupStatus{}, NameServers: make([]NameServerStatus, len(c.names.addrs))}
	var asks []func() error
	for i, addr := range c.names.addrs {
		asks = append(asks, func() error {
			node, err := c.nodeStatus(ctx, addr)
			status.NameServers[i] = NameServerStatus{addr, node, err}
			return nil
		})
	}
	asks = append(asks, func() error {
		round, cancel := context.WithTimeout(ctx, statusTimeout)
		defer cancel()
		groups, err := c.names.learnCluster(c.names.askAny(round, 0, remoting.NewCommand(remoting.GetClusterInfo)))
		for _, group := range groups {
			var addrs []string
			for _, id := range slices.Sorted(maps.Keys(group.Addrs)) {
				addrs = append(addrs, group.Addrs[id])
			}
			leader, err := firstOf(ctx, addrs, c.idle, c.nodeStatus, func(*NodeStatus) {})
			status.Groups = append(status.Groups, GroupStatus{Broker(group), leader, err})
		}
		return err
	})
	_ = inParallel(asks, func(ask func() error) error { return ask() }) // no routes shows as no groups
	return status
}

// nodeStatus uses a connection of its own: a node without a leader closes one
// on which it is asked for a route.
func (c *Client) nodeStatus(ctx context.Context, addr string) (*NodeStatus, error) {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	conn, err := c.open(ctx, c.tasks, addr, refuse)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	reply, err := conn.Call(ctx, c.signer.Sign(remoting.NewCommand(remoting.GetStatus)))
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("no answer within %v", statusTimeout)
	} else if err != nil {
		return nil, err
	}
	return decode[*NodeStatus](reply, replyError(reply))
}

// TransferLeader hands a broker group's leadership to the member named to, or to
// the best one if to is empty. It returns the new leader's name.
func (c *Client) TransferLeader(ctx context.Context, broker, to string) (string, error) {
	if err := c.checkBroker(ctx, broker); err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	// One try only: a repeat could move the leadership twice.
	reply, err := c.admin.link(broker).tryApart(ctx, remoting.NewCommand(remoting.TransferLeader, remoting.TransferHeader{To: to}.Fields()...))
	if err != nil {
		return "", fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return remoting.DecodeTransferReply(reply).Leader, replyError(reply)
}

// QueueProgress is a consumer group's place in a queue.
type QueueProgress struct {
	Queue
	// Committed is the next offset that the group will read.
	Committed int64 `json:"committed"`
	// Lag is how many messages lie beyond it.
	Lag int64 `json:"lag"`
}

// GroupProgress returns a consumer group's committed offsets in a topic.
func (c *Client) GroupProgress(ctx context.Context, group, topic string) ([]QueueProgress, error) {
	if err := invalidName(message.CheckGroup(group)); err != nil {
		return nil, err
	}
	shares, err := c.Topic(ctx, topic)
	if err != nil {
		return nil, err
	}
	var progress []QueueProgress
	for _, share := range shares {
		stats, err := decode[remoting.ConsumeStats](c.admin.call(ctx, share.Broker,
			remoting.NewCommand(remoting.GetConsumeStats, remoting.ConsumeStatsHeader{Group: group, Topics: []string{topic}, OnlyQueue: -1}.Fields()...)))
		if err != nil {
			return nil, err
		}
		for _, queue := range slices.SortedFunc(maps.Keys(stats.Queues), Queue.Compare) {
			at := stats.Queues[queue]
			progress = append(progress, QueueProgress{queue, at.ConsumerOffset, at.BrokerOffset - at.ConsumerOffset})
		}
	}
	return progress, nil
}
