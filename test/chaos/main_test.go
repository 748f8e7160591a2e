package main

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEveryBugStillFitsTheSource(t *testing.T) {
	for _, bug := range suite.Bugs {
		sources, err := bug.Sources()
		require.NoError(t, err, bug.Name)
		require.NotEmpty(t, sources, bug.Name)
	}
}
