package faultfs

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAJournalStaysShortAndKeepsWhatIsUnsynced(t *testing.T) {
	dir, journal := t.TempDir(), filepath.Join(t.TempDir(), "journal")
	disk, err := Open(journal)
	require.NoError(t, err)
	write := func(name string, data []byte, sync bool) {
		f, err := disk.OpenFile(filepath.Join(dir, name), os.O_RDWR|os.O_CREATE)
		require.NoError(t, err)
		defer f.Close()
		_, err = f.WriteAt(data, 0)
		require.NoError(t, err)
		if sync {
			require.NoError(t, f.Sync())
		}
	}
	write("small", []byte("old"), true)
	write("small", []byte("new"), false)
	write("large", make([]byte, maxJournaled+1), true)
	require.NoError(t, disk.SyncDir(dir))
	require.NoError(t, disk.Close())
	info, err := os.Stat(journal)
	require.NoError(t, err)
	require.Less(t, info.Size(), int64(maxJournaled/100))

	disk, err = Open(journal)
	require.NoError(t, err)
	defer disk.Close()
	require.Len(t, disk.ledger.unsynced, 1)
	require.NoError(t, disk.PowerLoss(dropsEverything()))
	content, err := os.ReadFile(filepath.Join(dir, "small"))
	require.NoError(t, err)
	require.Equal(t, "old", string(content))
}

// dropsEverything returns a seed with which no unsynced write survives.
func dropsEverything() (seed uint64) {
	for rand.New(rand.NewPCG(seed, 0)).IntN(4) > 0 {
		seed++
	}
	return seed
}
