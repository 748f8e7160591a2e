package relay

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/keelmq/keelmq/raftlog"
	"github.com/keelmq/keelmq/remoting"
)

const (
	// maxHeldBytes is how much of one connection's requests may wait for a leader
	// before the connection is no longer read.
	maxHeldBytes = 4 << 20
	// freeRelayed is how much a connection may have on its way to the leader while
	// the node as a whole has too much.
	freeRelayed = 16 << 10
	// maxPinned is how much memory a pull may keep alive while the leader holds it.
	maxPinned = 16 << 10
)

func isPull(command *remoting.Command) bool {
	return command.Code == remoting.PullMessage || command.Code == remoting.LitePullMessage || command.Code == remoting.PopMessage
}

// unpin moves a pull out of the chunk that it shares with other traffic.
func unpin(pull *remoting.Command) {
	var text strings.Builder
	pull.Body = nil
	text.Grow(pull.Size() - 32*len(pull.Fields))
	move := func(s *string) {
		text.WriteString(*s)
		*s = text.String()[text.Len()-len(*s):]
	}
	move(&pull.Remark)
	for i := range pull.Fields {
		move(&pull.Fields[i].Key)
		move(&pull.Fields[i].Value)
	}
}

// awaitReadable stops the reader while too much of what it has read waits for a leader.
// It comes after a request is passed on: the request's chunk then still counts in
// the connection's Meter, which so bounds how far all connections together can overshoot.
func (c *client) awaitReadable() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.parting == staying && (c.state == resuming || c.heldBytes > maxHeldBytes ||
		c.heldBytes+int(c.forwarded.Load()) > freeRelayed && c.server.Connections.Relayed.Exceeded()) {
		c.readable.Wait()
	}
}

// forward counts bytes that the leader has been sent and has not answered.
func (c *client) forward(bytes int) {
	if bytes != 0 {
		c.forwarded.Add(int64(bytes))
		c.server.Connections.Relayed.Add(int64(bytes))
	}
}

// hold keeps a request for steer. The caller holds c.mu.
func (c *client) hold(r *request) {
	if r.since.IsZero() {
		r.since = time.Now()
	}
	c.held, c.heldBytes = append(c.held, r), c.heldBytes+r.Size()
	c.server.Connections.Relayed.Add(int64(r.Size()))
	c.signal()
}

// takeHeld removes the held requests that match, and returns them in the order
// of their arrival. The caller holds c.mu.
func (c *client) takeHeld(match func(*request) bool) (taken []*request) {
	c.held = slices.DeleteFunc(c.held, func(r *request) bool {
		if !match(r) {
			return false
		}
		taken, c.heldBytes = append(taken, r), c.heldBytes-r.Size()
		c.server.Connections.Relayed.Add(-int64(r.Size()))
		return true
	})
	if len(c.held) == 0 {
		c.held = nil
	}
	c.readable.Broadcast()
	slices.SortStableFunc(taken, func(a, b *request) int { return cmp.Compare(a.order, b.order) })
	return taken
}

// expire gives up on the requests that have waited for too long.
func (c *client) expire() {
	c.mu.Lock()
	expired := c.takeHeld(func(r *request) bool { return time.Since(r.since) >= raftlog.Patience })
	c.mu.Unlock()
	for _, r := range expired {
		r.giveUp()
	}
}
