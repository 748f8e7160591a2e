package admission

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/keelmq/keelmq/message"
)

const (
	// maxWaiting bounds one connection's requests that wait on their own
	// goroutine, held pulls above all.
	maxWaiting = 16384
	// waitingCost is the memory of such a request, besides its own bytes.
	waitingCost = 8 << 10
	// fewWaiting is how many of them a connection may have once half of the node's
	// budget for them is taken.
	fewWaiting = 32
	// maxPages bounds one connection's pages in memory, should it stop reading.
	maxPages = 4
	// freeNotes is what may be kept about each connection, however much is kept about others.
	freeNotes = 4 << 10
)

// Requests bounds the memory with which a node serves the requests of all connections.
type Requests struct {
	// LargeReplies is held to build a reply of megabytes, and LargeCommands to build such a command.
	LargeReplies, LargeCommands *Slots

	waiting, notes *Budget
	// replies is where large replies wait, one at a time, while the node is congested.
	replies fairQueue
	clients atomic.Int64
}

// NewRequests returns the Requests of a node.
func NewRequests(plan Plan) *Requests {
	return &Requests{
		LargeReplies: NewSlots(plan.LargeReplies), LargeCommands: NewSlots(plan.LargeCommands),
		waiting: NewBudget(plan.Waiting), notes: NewBudget(plan.Notes),
	}
}

// Notes returns an allowance for what is kept about one connection.
func (r *Requests) Notes() *Allowance { return r.notes.Allowance(freeNotes) }

// Crowded reports whether so many requests wait that no connection should be read
// faster than it is served.
func (r *Requests) Crowded() bool { return r.waiting.Used() > r.waiting.limit.Load()/8 }

// Outlet is where one connection's replies go.
type Outlet interface {
	// WaitWritable blocks while the client is far behind in reading.
	WaitWritable()
	// Congested reports whether too many of the node's replies are still unwritten.
	Congested() bool
	// Done is closed when nothing more can be sent.
	Done() <-chan struct{}
}

// Client is one connection's part of Requests.
type Client struct {
	// Pages is held for each page that is being read for the connection.
	Pages *Slots

	node    *Requests
	outlet  Outlet
	waiting atomic.Int32
	// queued is locked while holder is in use: a connection that does not read is in the queue only once.
	queued sync.Mutex
	holder holder
}

// Client returns the part of a new connection. Older ones rank first, since
// connections that do not read are closed and so stay young.
func (r *Requests) Client(outlet Outlet) *Client {
	return &Client{Pages: NewSlots(maxPages), node: r, outlet: outlet, holder: holder{rank: r.clients.Add(1)}}
}

// ID tells the connection from all others of this node.
func (c *Client) ID() int64 { return c.holder.rank }

// Admit counts a request of size bytes that will wait on its own goroutine. Unless
// it fails, the caller must pass the cost to Dismiss.
func (c *Client) Admit(size int) (cost int64, err error) {
	cost = int64(waitingCost + size)
	own, all, limit := c.waiting.Add(1), c.node.waiting.Add(cost), c.node.waiting.limit.Load()
	switch {
	case own > maxWaiting:
		err = message.Errorf(message.Busy, "this connection already has %d requests waiting", maxWaiting)
	case own > fewWaiting && all > limit/2, (own > 1 || cost > 2*waitingCost) && all > limit:
		err = message.Errorf(message.Busy, "the node has no memory for more waiting requests, of which this connection has %d", own-1)
	}
	if err != nil {
		c.Dismiss(cost)
	}
	return cost, err
}

// Dismiss undoes Admit.
func (c *Client) Dismiss(cost int64) {
	c.waiting.Add(-1)
	c.node.waiting.Add(-cost)
}

// Congested reports whether a large reply must go through QueueReply.
func (c *Client) Congested() bool { return c.node.replies.busy.Load() || c.outlet.Congested() }

// Gone reports whether the connection has ended.
func (c *Client) Gone() bool {
	select {
	case <-c.outlet.Done():
		return true
	default:
		return false
	}
}

// QueueReply runs reply once the node is no longer congested, one at a time for all
// connections. It reports false if ctx or the connection ended first.
func (c *Client) QueueReply(ctx context.Context, reply func()) bool {
	c.queued.Lock()
	defer c.queued.Unlock()
	c.outlet.WaitWritable()
	defer c.node.replies.release(&c.holder)
	granted := c.node.replies.take(&c.holder, 1, c.outlet.Done(), ctx.Done())
	if !granted {
		return false
	}
	for c.outlet.Congested() {
		select {
		case <-time.After(2 * time.Millisecond):
		case <-ctx.Done():
			return false
		}
	}
	if c.Gone() {
		return false
	}
	reply()
	return true
}

// LargeReply runs reply, which may build megabytes, no faster than replies are read.
// It reports false if ctx or the connection ended first.
func (c *Client) LargeReply(ctx context.Context, reply func()) bool {
	c.Pages.Acquire()
	defer c.Pages.Release()
	c.outlet.WaitWritable()
	c.node.LargeReplies.Acquire()
	congested := c.Congested()
	if !congested {
		reply()
	}
	c.node.LargeReplies.Release()
	return !congested || c.QueueReply(ctx, reply)
}
