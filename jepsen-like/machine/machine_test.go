package machine

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/faultfs"
)

func TestSettingsReachTheNodeAtItsStartAndOnTheSignal(t *testing.T) {
	dir := t.TempDir()
	m := Machine(filepath.Join(dir, "n0"))
	require.NoError(t, m.Set(Settings{ClockOffset: 24 * time.Hour}))
	disk, clock, err := m.Boot()
	require.NoError(t, err)
	defer disk.Close()
	require.WithinDuration(t, time.Now().Add(24*time.Hour), clock(), time.Hour)
	require.NoError(t, disk.SyncDir(dir))

	require.NoError(t, m.Set(Settings{Disk: faultfs.Faults{On: faultfs.Sync, Err: syscall.EIO}}))
	require.NoError(t, syscall.Kill(os.Getpid(), Signal))
	require.Eventually(t, func() bool {
		return errors.Is(disk.SyncDir(dir), syscall.EIO) && time.Until(clock()) < time.Hour
	}, time.Minute, time.Millisecond)
}
