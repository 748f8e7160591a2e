package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/client"
)

func TestGroupsWarnOfADuplicateClientID(t *testing.T) {
	text := groupTable([]client.GroupSummary{{Name: "billing", Twins: "a and b\x1b[2J"}, {Name: "audit"}})
	require.Contains(t, text, "Warning: billing handles messages twice: a and b")
	require.NotContains(t, text, "Warning: audit")
	require.NotContains(t, text, "\x1b")
}
