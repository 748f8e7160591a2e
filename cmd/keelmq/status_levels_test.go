package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/remoting"
)

func TestStatusListsLevelsOnlyWhileTheyDiffer(t *testing.T) {
	status := &remoting.NodeStatus{Name: "n0", Members: []remoting.MemberStatus{{Name: "n0", Level: 2}, {Name: "n1", Level: 2}, {Name: "n2"}}}
	require.NotContains(t, formatGroup(status), "level")
	status.Members[2].Level = 1
	require.Contains(t, formatGroup(status), "n1 knows level 2, n2 knows level 1")
}
