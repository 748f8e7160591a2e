package fsm

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCommandsHaveTheLevelOfTheirNewestKind(t *testing.T) {
	for k, level := range kindLevels {
		require.LessOrEqual(t, level, Level, "kind %d", k)
	}
	const later kind = 250
	kindLevels[later] = 2
	defer delete(kindLevels, later)
	commands := Encode(RaiseLevel{Level: 2}).Elapse(0)
	require.Equal(t, firstLevel, commands.Level())
	require.Equal(t, 2, commands.withNumbers(later, nil).Elapse(0).Level())
}
