package e2e

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	. "github.com/keelmq/keelmq/remoting" //nolint:staticcheck // the tests are written in its terms
)

// The C++ client reads a timeout as "no offset", so it cannot wait for a failover.
func TestCPPGetsItsOffsetWhileTheLeaderHangs(t *testing.T) {
	g := start(t, 3, "--leader-idle", "12s")
	leader, followers := roles(t, g)
	c := dial(t, followers[0].BrokerAddr)
	c.must(send("t", "read"))
	c.must(commit("g", "t", 1))
	c.must(createTopic("later", 1))
	names := dial(t, followers[0].NamesrvAddr)
	eventually(t, "the follower has applied the commit", func() bool { return names.ask(route("later")).Code == Success })
	require.NoError(t, leader.Freeze())
	defer leader.Kill()
	// Until one of its threads has taken the signal, the others still answer requests.
	eventually(t, "the whole leader has stopped", func() bool {
		pid, err := syscall.Wait4(leader.Process().Pid(), nil, syscall.WUNTRACED|syscall.WNOHANG, nil)
		require.NoError(t, err)
		return pid != 0
	})

	waiting, query := c.later(queryOffset("g", "t")), queryOffset("g", "t")
	query.Language = LanguageCPP
	require.EqualValues(t, 1, number(t, c.ask(query), "offset"))
	require.Empty(t, waiting, "another client's query still waits for a leader")
}
