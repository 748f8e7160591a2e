package relay

import (
	"context"
	"encoding/json"
	"net"
	"net/netip"

	"github.com/keelmq/keelmq/internal/peer"
	"github.com/keelmq/keelmq/raftlog"
)

// channel carries one client's connection to the leader.
const channel peer.Channel = "relay"

// Origin describes the client connection that a relay channel carries.
type Origin struct {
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

// Accept has these servers serve what other members relay to this node while it leads.
func Accept(group *raftlog.Group, servers ...*Server) {
	group.Member().ServeAsLeader(channel, func(conn net.Conn, detail []byte, leadership *raftlog.Leadership) {
		var origin Origin
		if json.Unmarshal(detail, &origin) != nil {
			return
		}
		for _, server := range servers {
			if server.Name == origin.Service {
				server.ServeUpstream(conn, origin, leadership)
			}
		}
	})
}

// dial opens a relay channel to the leader of a view.
func dial(ctx context.Context, group *raftlog.Group, v *raftlog.View, origin Origin) (net.Conn, error) {
	return group.Member().DialLeader(ctx, v, channel, peer.Marshal(origin))
}
