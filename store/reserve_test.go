package store_test

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/faultfs"
	"github.com/keelmq/keelmq/store"
)

func TestAWriteThatWaitsForRoomIsCalledOffAtAStop(t *testing.T) {
	dir, disk, stop := t.TempDir(), faultfs.New(), make(chan struct{})
	disk.Limit(dir, 64<<10)
	reserve := store.NewReserve(disk, dir, 0, stop)
	f, err := reserve.OpenFile(filepath.Join(dir, "file"), os.O_RDWR|os.O_CREATE)
	require.NoError(t, err)
	defer f.Close()
	close(stop)
	_, err = f.WriteAt(make([]byte, 1<<20), 0)
	require.ErrorIs(t, err, store.ErrCalledOff)
	require.ErrorIs(t, err, syscall.ENOSPC)
}
