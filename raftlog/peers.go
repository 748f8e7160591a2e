package raftlog

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/keelmq/keelmq/internal/peer"
)

const (
	maxIdleLinks = 4
	rpcTimeout   = 3 * time.Second
	// slowestRate, in bytes a second, gives large requests more time.
	slowestRate = 1 << 20
)

// peers keeps idle RPC connections. Each carries one request at a time.
type peers struct {
	mu   sync.Mutex
	idle map[raft.ServerID][]*link
}

func (p *peers) take(id raft.ServerID) *link {
	p.mu.Lock()
	defer p.mu.Unlock()
	links := p.idle[id]
	if len(links) == 0 {
		return nil
	}
	p.idle[id] = links[:len(links)-1]
	return links[len(links)-1]
}

func (p *peers) put(id raft.ServerID, c *link) {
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

// drop closes a member's idle connections, which share the fate of one that failed.
func (p *peers) drop(id raft.ServerID) {
	for c := p.take(id); c != nil; c = p.take(id) {
		c.Close()
	}
}

// request sends a member one message and returns its answer. All requests are
// safe to repeat, so one on a connection that had died unnoticed is sent again.
func (g *Group) request(ctx context.Context, to raft.Server, kind peer.Kind, payload ...[]byte) ([]byte, error) {
	deadline, limited := ctx.Deadline()
	if !limited {
		size := 0
		for _, part := range payload {
			size += len(part)
		}
		deadline = time.Now().Add(rpcTimeout + time.Duration(size/slowestRate)*time.Second)
	}
	for c := g.peers.take(to.ID); ; c = nil {
		if c != nil && !g.speaksAs(c.as) {
			c.Close()
			c = nil
		}
		fresh := c == nil
		if fresh {
			dialCtx, cancel := context.WithTimeout(ctx, g.electionTimeout())
			var err error
			c, _, err = g.dial(dialCtx, to, channelRPC, hello{})
			cancel()
			if err != nil {
				return nil, err
			}
		}
		_ = c.SetDeadline(deadline) // a dead socket fails the exchange too
		answer, err := c.Exchange(kind, maxMessageSize, payload...)
		if err == nil {
			g.peers.put(to.ID, c)
			return answer, nil
		}
		c.Close()
		g.peers.drop(to.ID)
		if fresh || errors.Is(err, os.ErrDeadlineExceeded) {
			return nil, err
		}
	}
}

// call is request for messages in JSON.
func call[Request, Answer any](ctx context.Context, g *Group, to raft.Server, kind peer.Kind, request *Request, answer *Answer) error {
	payload, err := g.request(ctx, to, kind, peer.Marshal(request))
	if err != nil {
		return err
	}
	return json.Unmarshal(payload, answer)
}
