package faultfs

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestALimitedDiskFillsAndEmpties(t *testing.T) {
	dir, disk := t.TempDir(), New()
	other := filepath.Join(dir, "other")
	require.NoError(t, os.WriteFile(other, []byte("takes a whole block"), 0o600))
	disk.Limit(dir, 3*BlockSize)
	f, err := disk.OpenFile(filepath.Join(dir, "a"), os.O_RDWR|os.O_CREATE)
	require.NoError(t, err)
	defer f.Close()

	_, err = f.WriteAt(make([]byte, BlockSize+1), 0)
	require.NoError(t, err)
	free, err := disk.Free(dir)
	require.NoError(t, err)
	require.Zero(t, free)
	_, err = f.WriteAt(make([]byte, 2*BlockSize), 0)
	require.NoError(t, err, "it has those blocks already")
	_, err = f.WriteAt([]byte{1}, 2*BlockSize)
	require.ErrorIs(t, err, syscall.ENOSPC)
	_, err = disk.OpenFile(filepath.Join(dir, "b"), os.O_RDWR|os.O_CREATE)
	require.ErrorIs(t, err, syscall.ENOSPC)

	require.NoError(t, os.Remove(other))
	_, err = f.WriteAt([]byte{1}, 2*BlockSize)
	require.NoError(t, err)
}
