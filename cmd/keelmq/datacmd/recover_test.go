package datacmd_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/remoting"
)

func TestRecoverFromOneFolder(t *testing.T) {
	c := newCluster(t, 3).up()
	c.send(200, 1000)
	survivor, lost, stale := c.Node("n2"), c.Node("n0"), c.Node("n1")
	written := c.applied()
	require.Eventually(t, func() bool {
		status, _ := survivor.Status(t.Context())
		return status.AppliedIndex >= written
	}, patience, 10*time.Millisecond)
	for _, command := range []string{"verify", "dump", "recover"} {
		require.Contains(t, run(t, command, survivor.DataDir).err, "in use by another process")
	}
	survivor.Kill()
	c.send(50, 1000) // acknowledged, and about to be lost
	c.Kill()

	alone := newCluster(t, 1)
	alone.Nodes[0].Name, alone.Nodes[0].DataDir = survivor.Name, copyOf(t, survivor.DataDir)
	succeeds(t, "recover", alone.Nodes[0].DataDir, "--alone", "--yes")
	require.Zero(t, alone.up().holds(200))
	alone.Kill()

	asked := refused(t, survivor.DataDir, "Add --yes", "recover", survivor.DataDir)
	require.Contains(t, asked.err, "200 messages")
	require.Contains(t, asked.err, "is lost")
	require.Contains(t, succeeds(t, "recover", survivor.DataDir, "--yes"), "Start n0 and n1")

	// The operator forgets to empty one folder. Its longer log must never come back.
	require.NoError(t, lost.Wipe())
	require.NoError(t, c.Start())
	require.NoError(t, survivor.WaitReady(t.Context()))
	require.NoError(t, lost.WaitReady(t.Context()))
	c.sent = 200
	c.send(5, 10)
	require.Zero(t, c.holds(205))
	require.False(t, c.statusOf(stale).Ready)

	stale.Kill()
	require.NoError(t, stale.Wipe())
	c.up()
	survivor.Kill()
	c.send(5, 10)
	require.Zero(t, c.holds(210))
}

func (c *cluster) applied() (applied uint64) {
	for _, n := range c.Nodes {
		applied = max(applied, c.statusOf(n).AppliedIndex)
	}
	return applied
}

// statusOf waits for a node's answer: it may still be starting, or be slower than one request allows.
func (c *cluster) statusOf(n *procs.Node) (status remoting.NodeStatus) {
	require.Eventually(c.t, func() bool {
		var err error
		status, err = n.Status(c.t.Context())
		return err == nil
	}, patience, 10*time.Millisecond, "%s does not answer", n.Name)
	return status
}

func TestRecoverADamagedFolder(t *testing.T) {
	c := newCluster(t, 1).up()
	n := c.Nodes[0]
	c.send(100, 1000)
	c.send(1, 10)
	require.NoError(t, n.Stop(t.Context()))
	all := segments(t, n.DataDir)
	flip(t, all[len(all)-1])
	require.NoError(t, os.WriteFile(filepath.Join(n.DataDir, "identity"), []byte("rot"), 0o600))
	require.NoError(t, os.Remove(filepath.Join(n.DataDir, "raft.db")))
	left := verifyReport(t, n.DataDir)
	require.Len(t, left.Faults, 3)
	require.Less(t, left.Last, left.Synced)

	refused(t, n.DataDir, "--id", "recover", n.DataDir, "--yes")
	r := run(t, "recover", n.DataDir, "--yes", "--id", "n0")
	require.Zero(t, r.status, r.err)
	require.Contains(t, r.err, "lie behind damage")
	verified(t, n.DataDir)
	require.GreaterOrEqual(t, left.Messages, int64(100))
	require.Zero(t, c.up().holds(int(left.Messages)))
}
