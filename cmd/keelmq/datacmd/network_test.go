package datacmd_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/procs/procstest"
)

// The addresses are only written down: no node starts on them.
func TestRestoreAndRecoverForMembersOnANetwork(t *testing.T) {
	c := newCluster(t, 1).up()
	c.send(10, 100)
	backup := filepath.Join(t.TempDir(), "backup")
	succeeds(t, "backup", backup, "--namesrv", c.namesrv())

	byFlags := filepath.Join(t.TempDir(), "data")
	require.Contains(t, succeeds(t, "restore", backup, "--data", byFlags, "--id", "a", "--peers", "a=192.0.2.1:10912,b=192.0.2.2:10912"), "Start b ")
	require.Contains(t, succeeds(t, "recover", byFlags, "--yes", "--peers", "a=192.0.2.1:10912,c=192.0.2.3:10912"), "Start c ")

	home := filepath.Join(procstest.Init(t, "n0=192.0.2.1", "n1=192.0.2.2", "n2=192.0.2.3"), "n1")
	config, data := filepath.Join(home, "keelmq.conf"), filepath.Join(home, "data")
	require.Contains(t, succeeds(t, "restore", backup, "-c", config), "Start n0 and n2")
	require.NotEmpty(t, segments(t, data))
	succeeds(t, "recover", data, "--yes", "--alone")
	require.Contains(t, succeeds(t, "recover", data, "--yes", "-c", config), "Start n0 and n2")
	refused(t, byFlags, "belongs to member a, not to n1", "recover", byFlags, "--yes", "-c", config)
}
