package datacmd_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/store"
)

func TestVerifyCannotTellMissingFromPrunedBehindDamage(t *testing.T) {
	dir := copyOf(t, fixture)
	absent := filepath.Join(dir, store.LogFile{Kind: store.KindCheckpoint, First: 8}.Name())
	require.NoError(t, os.Remove(absent))
	require.Equal(t, "it is missing", verifyReport(t, dir).Faults[0].Detail)

	all := segments(t, dir)
	flip(t, all[len(all)-1])
	fault := verifyReport(t, dir).Faults[0]
	require.Equal(t, absent, fault.Path)
	require.Contains(t, fault.Detail, "or was pruned")
}
