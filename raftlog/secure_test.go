package raftlog

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/secure"
	"github.com/keelmq/keelmq/internal/secure/securetest"
)

func TestKeyChangesByRollingRestart(t *testing.T) {
	old, renewed := secure.NewClusterKey(), secure.NewClusterKey()
	c := newCluster(t, 3, nil)
	c.key = securetest.Key(t, old)
	c.start()
	sent := c.send(3, 100<<10)
	for _, c.key = range []*secure.ClusterKey{securetest.Key(t, old, renewed), securetest.Key(t, renewed, old), securetest.Key(t, renewed)} {
		for _, m := range c.nodes {
			m.stop()
			m.start()
			sent = append(sent, c.send(1, 100)...)
			c.converge()
		}
	}
	c.requireMessages(sent)
	for _, m := range c.nodes {
		require.NotContains(t, m.logs.String(), "cluster key")
	}
}

func TestNoKeyMeansNoPeerOffLoopback(t *testing.T) {
	_, lead := startCluster(t, 1, nil).leader()
	// The address is refused before any connection. Were it not, it would lead to this node itself.
	addr := strings.Replace(lead.group.opts.Peers["n0"], "127.0.0.1", "0.0.0.0", 1)
	require.ErrorContains(t, lead.AddMember("n1", addr, false), "keelmq init")
}
