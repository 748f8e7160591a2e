package groups

import (
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/housekeeping"
	"github.com/keelmq/keelmq/internal/admission"
	"github.com/keelmq/keelmq/message"
)

// Client is a front's end of a connection. A subject that has other things to say to
// a client asserts its own interface on it.
type Client interface {
	Addr() netip.AddrPort
	// Principal returns who made the connection's latest request.
	Principal() access.Principal
	// NotifyRebalance tells the client that a group's members have changed. It must not block.
	NotifyRebalance(group string)
	// Close disconnects the client.
	Close()
}

// Conn is one client connection during one leadership.
type Conn struct {
	Client
	// ID is the connection's number on this node. Later connections have higher ones.
	ID int64
	// Notes is the memory that it may use for what is kept about it.
	Notes *admission.Allowance

	groups *Groups
	// heard is Groups.beats at the client's latest request.
	heard atomic.Int64
	// histories is by group, and is guarded by Groups.mu.
	histories map[string]*beatHistory

	mu sync.Mutex
	// clientIDs is, by group, the member that heartbeats on this connection.
	clientIDs map[string]string
	// requester is the name under which it waits for replies.
	requester string
}

// Connect returns a new connection. It holds nothing until its client announces itself.
func (g *Groups) Connect(id int64, client Client, notes *admission.Allowance) *Conn {
	return &Conn{Client: client, ID: id, Notes: notes, groups: g, histories: map[string]*beatHistory{}, clientIDs: map[string]string{}}
}

// ClientID returns the member of a group that heartbeats on this connection, or "".
func (c *Conn) ClientID(group string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.clientIDs[group]
}

func (c *Conn) setClientID(group, clientID string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.clientIDs[group] = clientID
}

// reserveGroup takes the memory for what a connection keeps of each group that it has been in.
func (c *Conn) reserveGroup(group string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, known := c.clientIDs[group]; known {
		return nil
	}
	taken := c.Notes.Take(admission.NoteMemory + len(group) + message.MaxClientID)
	if !taken {
		return message.Errorf(message.Forbidden, "the node has no memory for more consumer groups of this connection, which has been in %d", len(c.clientIDs))
	}
	return nil
}

// Heard records that the client has made a request other than a heartbeat. It takes no lock.
func (c *Conn) Heard() {
	if beats := c.groups.beats.Load(); c.heard.Load() != beats {
		c.heard.Store(beats)
	}
}

// HungUp removes the client wherever this was its last connection.
func (c *Conn) HungUp() error {
	live := c.groups.live
	return c.groups.evict(func() []housekeeping.Client {
		return slices.Concat(live.Members.Closed(c), live.FilterServers.Closed(c))
	})
}

// Detach forgets a connection whose fate is unknown. Its members stay until they expire.
func (c *Conn) Detach() {
	g := c.groups
	g.mu.Lock()
	defer g.mu.Unlock()
	g.live.Members.Detach(c)
	g.live.FilterServers.Detach(c)
}
