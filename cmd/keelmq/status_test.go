package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/remoting"
)

func TestAVoterThatReplicatesButIsNotReadyDegradesTheStatus(t *testing.T) {
	view := viewStatus(client.Status{Groups: []client.GroupStatus{{Name: "broker-a", Leader: &client.NodeStatus{
		Name: "n0", Role: remoting.RoleLeader, Members: []remoting.MemberStatus{
			{Name: "n0", Voter: true, Ready: true},
			{Name: "n1", Voter: true, Phase: remoting.PhaseCommit, RoundTripMicros: 120_500},
			{Name: "n2", NonVoting: true, Phase: remoting.PhaseCommit},
		},
	}}}})
	require.Equal(t, []string{"n1 of broker-a is not ready"}, view.Problems)
	require.Equal(t, exitDegraded, explain(view.verdict()).status)
	require.Regexp(t, `(?m)^n1 +follower +commit +0 +0 +no +120.50ms `, view.String())
}
