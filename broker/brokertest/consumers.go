package brokertest

import (
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/consuming"
	"github.com/keelmq/keelmq/broker/groups"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/admission"
)

// connections numbers the clients of all tests.
var connections atomic.Int64

// Consumer stands in for a front's connection to a consumer.
type Consumer struct {
	Conn   *groups.Conn
	Reader *consuming.Reader
	Who    access.Principal
	// Rebalances counts the notices that it has been sent.
	Rebalances atomic.Int32

	broker *Broker
	done   chan struct{}
	close  func()
}

// ConnectConsumer returns a new connection to the present leadership.
func (b *Broker) ConnectConsumer(who access.Principal) *Consumer {
	c := &Consumer{Who: who, broker: b, done: make(chan struct{})}
	c.close = sync.OnceFunc(func() { close(c.done) })
	requests := admission.NewRequests(admission.PlanFor(b.Options().Memory))
	c.Conn = b.Groups.Connect(connections.Add(1), c, requests.Notes())
	c.Reader = b.Consuming.Reader(b.Lead.Context(), c.Conn, requests.Client(c))
	return c
}

// Heartbeat announces a member of a group that divides its queues.
func (c *Consumer) Heartbeat(group, clientID string, subscriptions ...fsm.Subscription) error {
	return c.broker.Groups.Heartbeat(c.Conn, c.Who, groups.Heartbeat{
		Client:    fsm.Client{ClientID: clientID, Addr: c.Addr().String()},
		Consumers: []fsm.Consumer{{Group: group, ConsumeType: fsm.ConsumePassively, MessageModel: fsm.Clustering, Subscriptions: subscriptions}},
	})
}

// Join is a Heartbeat that must succeed, with a subscription to all of a topic.
func (c *Consumer) Join(group, clientID, topic string) {
	c.broker.t.Helper()
	require.NoError(c.broker.t, c.Heartbeat(group, clientID, fsm.Subscription{Topic: topic, Expression: "*"}))
}

// Closed reports whether the broker has disconnected it.
func (c *Consumer) Closed() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

// These implement groups.Client and admission.Outlet.

func (c *Consumer) Addr() netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), uint16(c.Conn.ID))
}
func (c *Consumer) Principal() access.Principal { return c.Who }
func (c *Consumer) NotifyRebalance(string)      { c.Rebalances.Add(1) }
func (c *Consumer) Close()                      { c.close() }
func (c *Consumer) WaitWritable()               {}
func (c *Consumer) Congested() bool             { return false }
func (c *Consumer) Done() <-chan struct{}       { return c.done }
