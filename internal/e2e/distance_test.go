package e2e

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/internal/procs/procstest"
	. "github.com/keelmq/keelmq/remoting" //nolint:staticcheck // the tests are written in its terms
)

func TestDefaultSettingsWorkWithMembersFarApart(t *testing.T) {
	t.Parallel()
	const roundTrip = 200 * time.Millisecond
	g, _ := procstest.StartApart(t, roundTrip, procs.Options{})
	for _, n := range g.Nodes {
		eventually(t, n.Name+" knows that all are ready, and how far they are", func() bool {
			status, err := n.Status(t.Context())
			return err == nil && len(status.Members) == 3 && !slices.ContainsFunc(status.Members, func(m MemberStatus) bool {
				return !m.Ready || m.Name != n.Name && m.RoundTrip() < roundTrip
			})
		})
	}

	_, followers := roles(t, g)
	c := dial(t, followers[0].BrokerAddr)
	// A busy machine may cause an election at any time, which can fail a request or store it twice.
	succeed := func(request *Command) {
		eventually(t, "a relayed request succeeds", func() bool { return c.ask(request).Code == Success })
	}
	succeed(createTopic("t", 1))
	succeed(send("t", "before"))
	transfer(t, g, followers[1])
	succeed(send("t", "after a handover"))
	followers[1].Kill()
	succeed(send("t", "after a crash"))
	require.Equal(t, []string{"before", "after a handover", "after a crash"}, slices.Compact(c.readAll("t")))
}
