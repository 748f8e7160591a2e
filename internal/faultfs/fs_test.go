package faultfs_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/faultfs"
	"github.com/keelmq/keelmq/store"
)

// machine is a folder with a file system that a scenario may replace.
type machine struct {
	*faultfs.FS
	t   *testing.T
	dir string
}

func (m *machine) path(name string) string { return filepath.Join(m.dir, name) }

func (m *machine) open(name string) store.File {
	f, err := m.OpenFile(m.path(name), os.O_RDWR|os.O_CREATE)
	require.NoError(m.t, err)
	m.t.Cleanup(func() { _ = f.Close() })
	return f
}

func (m *machine) write(name string, offset int64, text string) store.File {
	f := m.open(name)
	_, err := f.WriteAt([]byte(text), offset)
	require.NoError(m.t, err)
	return f
}

func (m *machine) durable(name, text string) store.File {
	f := m.write(name, 0, text)
	require.NoError(m.t, f.Sync())
	require.NoError(m.t, m.SyncDir(m.dir))
	return f
}

func (m *machine) listing() string {
	names, err := store.OS{}.ReadDir(m.dir)
	require.NoError(m.t, err)
	for i, name := range names {
		data, err := os.ReadFile(m.path(name))
		require.NoError(m.t, err)
		names[i] += "=" + string(bytes.ReplaceAll(data, []byte{0}, []byte{'.'}))
	}
	return strings.Join(names, " ")
}

// outcomes returns every folder that a power loss after the scenario leaves.
func outcomes(t *testing.T, scenario func(m *machine)) []string {
	var all []string
	seen := map[string]bool{}
	for seed := range uint64(200) {
		m := &machine{FS: faultfs.New(), t: t, dir: t.TempDir()}
		scenario(m)
		require.NoError(t, m.PowerLoss(seed))
		if listing := m.listing(); !seen[listing] {
			seen[listing], all = true, append(all, listing)
		}
	}
	return all
}

func TestPowerLossLeavesExactlyWhatADiskMight(t *testing.T) {
	old := strings.Repeat("o", faultfs.SectorSize-1)
	for name, c := range map[string]struct {
		scenario func(m *machine)
		want     []string
	}{
		"synced": {func(m *machine) { m.durable("a", "1") }, []string{"a=1"}},
		"file synced, directory not": {func(m *machine) {
			require.NoError(t, m.write("a", 0, "1").Sync())
		}, []string{"", "a=1"}},
		"appends reordered": {func(m *machine) {
			m.durable("a", "1")
			m.write("a", 1, "2")
			m.write("a", 2, "3")
		}, []string{"a=1", "a=1.", "a=1..", "a=12", "a=12.", "a=1.3", "a=123"}},
		"overwrite torn": {func(m *machine) {
			m.durable("a", old+"oo")
			m.write("a", faultfs.SectorSize-1, "nn")
		}, []string{"a=" + old + "oo", "a=" + old + "no", "a=" + old + "on", "a=" + old + "nn"}},
		"truncation": {func(m *machine) {
			require.NoError(t, m.durable("a", "123").Truncate(1))
		}, []string{"a=123", "a=1"}},
		"removal": {func(m *machine) {
			m.durable("a", "1")
			require.NoError(t, m.Remove(m.path("a")))
		}, []string{"a=1", ""}},
		"atomic replacement": {func(m *machine) {
			m.durable("a", "1")
			require.NoError(t, m.write("b", 0, "2").Sync())
			require.NoError(t, m.Rename(m.path("b"), m.path("a")))
		}, []string{"a=1", "a=1 b=2", "a=2"}},
		"rename without a sync of the file": {func(m *machine) {
			m.write("b", 0, "2")
			require.NoError(t, m.Rename(m.path("b"), m.path("a")))
			require.NoError(t, m.SyncDir(m.dir))
		}, []string{"a=", "a=.", "a=2"}},
		"a restart syncs nothing": {func(m *machine) {
			m.durable("a", "1")
			m.write("a", 0, "2")
			m.FS = m.Restart()
		}, []string{"a=1", "a=2"}},
		"a sync after a restart covers older writes": {func(m *machine) {
			m.durable("a", "1")
			m.write("a", 0, "2")
			m.FS = m.Restart()
			require.NoError(t, m.open("a").Sync())
		}, []string{"a=2"}},
		"across processes": {func(m *machine) {
			journal := filepath.Join(t.TempDir(), "journal")
			reopen := func() {
				require.NoError(t, m.Close())
				var err error
				m.FS, err = faultfs.Open(journal)
				require.NoError(t, err)
			}
			reopen()
			m.durable("a", "1")
			m.durable("b", "1")
			m.write("a", 0, "2")
			m.write("b", 0, "2")
			reopen()
			require.NoError(t, m.open("b").Sync())
			reopen()
			t.Cleanup(func() { _ = m.Close() })
		}, []string{"a=1 b=2", "a=2 b=2"}},
	} {
		t.Run(name, func(t *testing.T) { require.ElementsMatch(t, c.want, outcomes(t, c.scenario)) })
	}
}

func TestPowerLossAtFailsThatOperationAndAllLater(t *testing.T) {
	m := &machine{FS: faultfs.New(), t: t, dir: t.TempDir()}
	f := m.durable("a", "1")
	m.PowerLossAt(2, 1)
	require.NoError(t, f.Truncate(0))
	require.ErrorIs(t, f.Sync(), faultfs.ErrDown)
	_, err := f.ReadAt(make([]byte, 1), 0)
	require.ErrorIs(t, err, faultfs.ErrDown)
	require.True(t, m.Down())
}

func TestErrorsHitOnlyTheChosenOperations(t *testing.T) {
	m := &machine{FS: faultfs.New(), t: t, dir: t.TempDir()}
	m.Set(faultfs.Faults{On: faultfs.Sync, Err: syscall.EIO})
	require.ErrorIs(t, m.write("a", 0, "1").Sync(), syscall.EIO)
}

func TestHungSyncCoversOnlyEarlierWrites(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		require.ElementsMatch(t, []string{"a=21", "a=23"}, outcomes(t, func(m *machine) {
			m.durable("a", "11")
			m.Set(faultfs.Faults{On: faultfs.Sync, Hang: true})
			f, done := m.write("a", 0, "2"), make(chan error, 1)
			go func() { done <- f.Sync() }()
			time.Sleep(time.Hour)
			require.Empty(t, done)
			m.write("a", 1, "3")
			m.Set(faultfs.Faults{})
			require.NoError(t, <-done)
		}))
	})
}
