package raftlog

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/keelmq/keelmq/internal/pause"
	"github.com/keelmq/keelmq/internal/peer"
)

const (
	// warmLinks is how many connections to each member wait for a change of leader: one each
	// for the entries, the heartbeats and any other request.
	warmLinks    = 3
	maxIdleLinks = 8
	rpcTimeout   = 3 * time.Second
	// slowestRate, in bytes a second, gives large requests more time.
	slowestRate = 1 << 20
)

// idleLinks keeps idle RPC connections. Each carries one request at a time.
type idleLinks struct {
	mu   sync.Mutex
	idle map[raft.ServerID][]*link
}

func (p *idleLinks) take(id raft.ServerID) *link {
	p.mu.Lock()
	defer p.mu.Unlock()
	links := p.idle[id]
	if len(links) == 0 {
		return nil
	}
	p.idle[id] = links[:len(links)-1]
	return links[len(links)-1]
}

func (p *idleLinks) put(id raft.ServerID, c *link) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.idle == nil {
		p.idle = map[raft.ServerID][]*link{}
	}
	if len(p.idle[id]) == maxIdleLinks {
		c.Close()
		return
	}
	p.idle[id] = append(p.idle[id], c)
}

func (p *idleLinks) count(id raft.ServerID) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.idle[id])
}

// drop closes a member's idle connections, which share the fate of one that failed.
func (p *idleLinks) drop(id raft.ServerID) {
	for c := p.take(id); c != nil; c = p.take(id) {
		c.Close()
	}
}

// dialer makes this node's calls to other members. Each connection begins with the
// handshake, and carries requests only while the node speaks under the ID that made it.
type dialer struct {
	life      *lifetime
	config    *configuration
	endpoint  *peer.Endpoint
	levels    *levelCheck
	raft      *atomic.Pointer[raft.Raft]
	rollback  *rollbackCheck
	running   *atomic.Bool
	self      *ownIdentity
	sightings *sightings
	timing    timing

	idle idleLinks
}

// keepWarm keeps idle connections to a member, until ctx ends.
func (d *dialer) keepWarm(ctx context.Context, to raft.Server) {
	for again := true; again; again = pause.UntilTick(ctx, pulseInterval) {
		var dialling sync.WaitGroup
		for range warmLinks - d.idle.count(to.ID) {
			dialling.Go(func() {
				if c, err := d.open(ctx, to, channelRPC); err == nil {
					d.idle.put(to.ID, c)
				}
			})
		}
		dialling.Wait()
	}
}

// timeout returns how long a request of some size may take.
func (d *dialer) timeout(to raft.Server, size int) time.Duration {
	return rpcTimeout + d.timing.travelTo(to.ID) + time.Duration(size/slowestRate)*time.Second
}

// request sends a member one message and returns its answer. All requests are
// safe to repeat, so one on a connection that had died unnoticed is sent again.
func (d *dialer) request(ctx context.Context, to raft.Server, kind peer.Kind, payload ...[]byte) ([]byte, error) {
	deadline, limited := ctx.Deadline()
	if !limited {
		size := 0
		for _, part := range payload {
			size += len(part)
		}
		deadline = time.Now().Add(d.timeout(to, size))
	}
	for c := d.idle.take(to.ID); ; c = nil {
		if c != nil && !d.self.speaksAs(c.as) {
			c.Close()
			c = nil
		}
		fresh := c == nil
		if fresh {
			var err error
			if c, err = d.open(ctx, to, channelRPC); err != nil {
				return nil, err
			}
		}
		_ = c.SetDeadline(deadline) // a dead socket fails the exchange too
		answer, err := c.Exchange(kind, maxMessageSize, payload...)
		if err == nil {
			d.idle.put(to.ID, c)
			return answer, nil
		}
		c.Close()
		d.idle.drop(to.ID)
		if fresh || errors.Is(err, os.ErrDeadlineExceeded) {
			return nil, err
		}
	}
}

// call is request for messages in JSON.
func call[Request, Answer any](ctx context.Context, d *dialer, to raft.Server, kind peer.Kind, request *Request, answer *Answer) error {
	payload, err := d.request(ctx, to, kind, peer.Marshal(request))
	if err != nil {
		return err
	}
	return json.Unmarshal(payload, answer)
}
