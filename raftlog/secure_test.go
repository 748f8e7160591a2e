package raftlog

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/secure"
)

func keyOf(t *testing.T, lines ...[]byte) *secure.ClusterKey {
	path := filepath.Join(t.TempDir(), "cluster.key")
	require.NoError(t, os.WriteFile(path, bytes.Join(lines, nil), 0o600))
	key, err := secure.ReadClusterKey(path)
	require.NoError(t, err)
	return key
}

func TestKeyChangesByRollingRestart(t *testing.T) {
	old, renewed := secure.NewClusterKey(), secure.NewClusterKey()
	key := keyOf(t, old)
	c := startCluster(t, 3, func(o *Options) { o.Key = key })
	sent := c.send(3, 100<<10)
	for _, key = range []*secure.ClusterKey{keyOf(t, old, renewed), keyOf(t, renewed, old), keyOf(t, renewed)} {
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

func TestPeerWithoutTheKeyIsRefused(t *testing.T) {
	ours, theirs := secure.NewClusterKey(), secure.NewClusterKey()
	for name, test := range map[string]struct {
		caller, callee         *secure.ClusterKey
		callerSays, calleeSays error
	}{
		"another key":           {keyOf(t, ours), keyOf(t, theirs), secure.ErrOtherKey, secure.ErrOtherKey},
		"only the caller knows": {keyOf(t, ours, theirs), keyOf(t, theirs), secure.ErrOtherKey, secure.ErrOtherKey},
		"caller has none":       {nil, keyOf(t, ours), errOwnKey, errNoKey},
		"callee has none":       {keyOf(t, ours), nil, errNoKey, errOwnKey},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, 2, func(o *Options) {
				if o.Key = test.callee; o.Name == "n0" {
					o.Key = test.caller
				}
			})
			caller, callee := c.nodes[0], c.nodes[1]
			callee.start()
			caller.start()
			for range 5 {
				w, err := caller.probe(raft.Server{ID: "n1"})
				require.ErrorIs(t, err, test.callerSays)
				require.Empty(t, w.ID, "a stranger learns nothing")
			}
			eventually(t, "the callee's log line", func() bool { return strings.Contains(callee.logs.String(), test.calleeSays.Error()) })
			require.Contains(t, caller.logs.String(), test.callerSays.Error())
			require.Less(t, strings.Count(caller.logs.String(), "cannot talk to a peer"), 5)
			require.Less(t, strings.Count(callee.logs.String(), "refused a peer"), 5)
			require.Empty(t, callee.groupID())
		})
	}
}

func TestNoKeyMeansNoPeerOffLoopback(t *testing.T) {
	_, lead := startCluster(t, 1, nil).leader()
	// The address is refused before any connection. Were it not, it would lead to this node itself.
	addr := strings.Replace(lead.group.opts.Peers["n0"], "127.0.0.1", "0.0.0.0", 1)
	require.ErrorContains(t, lead.AddMember("n1", addr, false), "keelmq init")
}
