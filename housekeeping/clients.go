package housekeeping

import (
	"context"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
)

// FilterServerExpiry is how long a filter server may be silent, unless clients expire sooner.
const FilterServerExpiry = 30 * time.Second

// Role is what a client does.
type Role uint8

// The roles. One client may have several.
const (
	Consumer Role = iota
	Producer
	FilterServer
)

// Client is a client in one of its roles. A filter server has no group, and its ID is its address.
type Client struct {
	Role      Role
	Group, ID string
}

// Clone returns a copy that does not keep a request's buffer alive.
func (c Client) Clone() Client {
	return Client{Role: c.Role, Group: strings.Clone(c.Group), ID: strings.Clone(c.ID)}
}

// Conn is a client's connection.
type Conn interface {
	comparable
	Close()
}

// ClientOptions is what the scans of clients need of their leader.
type ClientOptions struct {
	// Interval is the time between scans, and Expiry how long a client may be silent.
	Interval, Expiry time.Duration
	// Evict calls choose under the lock that guards the trackers, and logs the departure of those it returns.
	Evict func(choose func() []Client) error
	// Barrier proves that this node still leads.
	Barrier func() error
	// Evicted counts a client that was removed.
	Evicted func(Role)
	Logger  hclog.Logger
}

// Clients removes the producers, consumers and filter servers that have fallen silent.
type Clients[C Conn] struct {
	// Members has the producers and the consumers.
	Members, FilterServers *Tracker[Client, C]
	opts                   ClientOptions
}

// NewClients returns the scans of one leadership. The caller must call Run.
func NewClients[C Conn](opts ClientOptions) *Clients[C] {
	return &Clients[C]{
		Members:       NewTracker[Client, C](opts.Interval, opts.Expiry),
		FilterServers: NewTracker[Client, C](opts.Interval, min(FilterServerExpiry, opts.Expiry)),
		opts:          opts,
	}
}

// Run scans at each interval until ctx ends.
func (c *Clients[C]) Run(ctx context.Context) {
	Every(ctx, c.opts.Interval, func() {
		c.scan(c.Members)
		c.scan(c.FilterServers)
	})
}

func (c *Clients[C]) scan(tracker *Tracker[Client, C]) {
	var expired []Client
	var silent []C
	err := c.opts.Evict(func() []Client {
		expired, silent = tracker.Scan()
		return expired
	})
	// A leader that was deposed without knowing it must not disconnect anybody.
	if err != nil || len(expired) == 0 || c.opts.Barrier() != nil {
		return
	}
	for _, client := range expired {
		c.opts.Evicted(client.Role)
		c.opts.Logger.Info("removed a silent client", "client", client.ID, "group", client.Group)
	}
	for _, conn := range silent {
		conn.Close()
	}
}
