package raftlog

import (
	"context"
	"net"
	"net/netip"

	"github.com/hashicorp/raft"

	"github.com/keelmq/keelmq/fsm"
)

// Relay describes the client connection that a relay channel carries.
type Relay struct {
	// Service says which of the node's ports the client connected to.
	Service string `json:"service"`
	// Node is the name of the member that relays.
	Node   string         `json:"node"`
	Client netip.AddrPort `json:"client"`
	// Serial tells the connection from an earlier one, still ending, with the same address.
	Serial uint64 `json:"serial"`
	// Host is the address under which the client can reach the relaying node.
	Host netip.AddrPort `json:"host"`
}

// RelayHandler serves a relay channel on the leader, until it returns.
type RelayHandler func(conn net.Conn, relay Relay, leadership *Leadership)

// HandleRelays sets who serves relay channels. Until then they are refused.
func (g *Group) HandleRelays(handler RelayHandler) { g.relay.Store(&handler) }

// DialRelay opens a relay channel to the leader of a view.
func (g *Group) DialRelay(ctx context.Context, v *View, relay Relay) (net.Conn, error) {
	c, _, err := g.dial(ctx, v.leader, hello{Channel: channelRelay, Term: v.Term, Relay: relay})
	if err != nil {
		return nil, err
	}
	return c, nil
}

// SyncRoutes waits until this replica has every change of the routes that the
// leader had applied when it was called, so that whoever creates a topic finds
// it on any node. If the leader cannot tell in time, it just returns.
func (g *Group) SyncRoutes() {
	ctx, cancel := context.WithTimeout(g.ctx, g.opts.LeaderIdle)
	defer cancel()
	index := make(chan uint64, 1)
	var goal uint64
	for asking := true; asking; {
		v := g.View()
		if v.Leadership != nil {
			return
		}
		if v.Leader != "" && v.role != raft.Leader {
			go func() {
				var answer uint64
				_ = call(ctx, g, v.leader, msgRoutes, &v.Term, &answer) // zero is the best that is known
				select {
				case index <- answer:
				default:
				}
			}()
		}
		select {
		case goal = <-index:
			asking = false
		case <-v.changed:
		case <-ctx.Done():
			return
		}
	}
	for changed := g.replica.Changed(); g.replica.Applied() < goal; changed = g.replica.Changed() {
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

func (g *Group) routesChanged(term *uint64) (index uint64, err error) {
	if g.awaitLeadership(*term) == nil {
		return 0, ErrNotProposed
	}
	g.replica.View(func(s *fsm.State) { index = s.Routes.Changed })
	return index, nil
}
