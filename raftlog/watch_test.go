package raftlog

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestPingsGoOnWhileACommitWaitsForAReader(t *testing.T) {
	c := startCluster(t, 3, nil)
	leader, lead := c.leader()
	follower := c.others(leader)[0]
	watch, _, err := follower.dialer.dial(t.Context(), leader.self.server(), channelWatch, hello{Term: lead.Term()})
	require.NoError(t, err)
	defer watch.Close()
	require.NoError(t, watch.SetDeadline(time.Now().Add(patience)))
	leader.replica.HoldCommit(func() {
		_, acknowledged := sendUntilWritten(c, leader, lead, c.nodes)
		for range 3 {
			require.NoError(t, watch.ReadWhole(make([]byte, pingSize)))
		}
		require.False(t, acknowledged.Load())
	})
}
