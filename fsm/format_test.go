package fsm

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/store"
)

// The folder that pins the format is only as good as what it holds.
func TestFormatFixtureHasEveryKind(t *testing.T) {
	folder, err := store.OpenFolder(store.OS{}, "../cmd/keelmq/datacmd/testdata/format1")
	require.NoError(t, err)
	var entries []uint8
	var commands []kind
	_, err = Inspect(folder, 0, func(e *store.Entry, described []Command) error {
		entries = append(entries, e.Kind)
		for _, c := range described {
			require.NotEmpty(t, c.Name)
			commands = append(commands, frame(e.Data[c.Position-e.Position:]).kind())
		}
		return nil
	})
	require.NoError(t, err)
	require.Subset(t, entries, []uint8{EntryCommands, EntryNoop, EntryConfiguration})
	binary := []kind{kindAppend, kindTimer, kindHalf, kindRelease, kindCarry, kindOffset, kindSequence, kindCancel}
	inLaterFormat := func(k kind) bool { return k > kindChangeAccounts }
	require.Subset(t, commands, slices.DeleteFunc(slices.AppendSeq(binary, maps.Keys(newChange)), inLaterFormat))
}
