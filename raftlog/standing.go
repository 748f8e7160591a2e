package raftlog

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/keelmq/keelmq/internal/pause"
	"github.com/keelmq/keelmq/internal/peer"
)

// reconnectInterval paces the attempts to open a standing connection, and the looks at who needs one.
const reconnectInterval = 50 * time.Millisecond

// keepStanding keeps a channel open to each other member, until the node stops. It calls
// serve for each connection, which is closed when ctx ends or serve returns.
func (g *Group) keepStanding(channel peer.Channel, serve func(ctx context.Context, to raft.Server, c *link)) {
	var running sync.WaitGroup
	defer running.Wait()
	stops := map[raft.ServerID]context.CancelFunc{}
	for g.ctx.Err() == nil {
		v := g.View()
		wanted := g.counterparts(v)
		for id, member := range wanted {
			if stops[id] == nil {
				ctx, stop := context.WithCancel(g.ctx)
				stops[id] = stop
				running.Go(func() { g.stand(ctx, member, channel, serve) })
			}
		}
		for id, stop := range stops {
			if _, still := wanted[id]; !still {
				stop()
				delete(stops, id)
			}
		}
		select {
		case <-time.After(pause.ToTick(reconnectInterval)):
		case <-v.changed:
		case <-g.ctx.Done():
		}
	}
}

// counterparts returns the other members, if this node is one, and the leader, whom
// a node that is behind may not have in its configuration yet.
func (g *Group) counterparts(v *View) map[raft.ServerID]raft.Server {
	others := map[raft.ServerID]raft.Server{}
	if v.leader.ID != "" {
		others[v.leader.ID] = v.leader
	}
	if g.GroupID() != "" && g.config.isMember(g.self.id()) {
		for _, member := range g.config.members() {
			others[member.ID] = member
		}
	}
	delete(others, g.self.id())
	return others
}

func (g *Group) stand(ctx context.Context, to raft.Server, channel peer.Channel, serve func(context.Context, raft.Server, *link)) {
	for ctx.Err() == nil {
		began := time.Now()
		if c, err := g.dialer.open(ctx, to, channel); err == nil {
			release := context.AfterFunc(ctx, func() { c.Close() })
			serve(ctx, to, c)
			release()
			c.Close()
		}
		pause.For(ctx, reconnectInterval-time.Since(began))
	}
}
