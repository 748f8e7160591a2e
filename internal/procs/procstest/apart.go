package procstest

import (
	"slices"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/jepsen-like/cluster"
)

// StartApart is Start for members that are a round trip apart, and so have a cluster key.
// Only their peer ports go through the network that it returns.
func StartApart(t testing.TB, roundTrip time.Duration, opts procs.Options) (*procs.Group, *cluster.Network) {
	t.Helper()
	network := cluster.NewNetwork()
	t.Cleanup(network.Close)
	opts.Flags = slices.Concat(opts.Flags, NewKeys(t).PeerFlags)
	opts.Dial = func(from, to, addr string) string {
		network.Impose(cluster.Rule{From: from, To: to, Delay: roundTrip / 2})
		proxy, err := network.Link(from, to, addr)
		if err != nil {
			t.Fatal(err)
		}
		return proxy
	}
	return Start(t, opts), network
}
