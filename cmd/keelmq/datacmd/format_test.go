package datacmd_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/cmd/keelmq/datacmd"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/raftlog"
	"github.com/keelmq/keelmq/store"
)

// The folder was written by the release of format 1, with every kind of command that it
// has. It must never be made anew.
const fixture = "testdata/format1"

func dumpOf(t *testing.T, dir string) string {
	return succeeds(t, "dump", dir, "--json", "--bodies") + succeeds(t, "dump", dir, "--state")
}

func verifyReport(t *testing.T, dir string) (report datacmd.Report) {
	r := run(t, "verify", dir, "--json")
	require.NoError(t, json.Unmarshal([]byte(r.out), &report), r.err)
	require.Equal(t, min(len(report.Faults), 1), r.status)
	return report
}

func TestFormat1(t *testing.T) {
	dir := copyOf(t, fixture)
	want, err := os.ReadFile(fixture + ".jsonl")
	require.NoError(t, err)
	require.Equal(t, string(want), dumpOf(t, dir))
	require.Contains(t, succeeds(t, "verify", dir), "No damage")
	require.Equal(t, contents(t, fixture), contents(t, dir), "reading must change nothing")

	t.Run("replay writes the same files", func(t *testing.T) {
		folder, err := store.OpenFolder(store.OS{}, dir)
		require.NoError(t, err)
		for _, file := range folder.Files {
			if file.Kind == store.KindIndex || file.Kind == store.KindCheckpoint && file.First > folder.Base {
				require.NoError(t, os.Remove(folder.Path(file)))
			}
		}
		r, err := fsm.Open(fsm.Options{FS: store.OS{}, Dir: dir})
		require.NoError(t, err)
		require.NoError(t, r.Close())
		require.Equal(t, contents(t, fixture), contents(t, dir))
	})
	t.Run("its pending messages go with their topic", func(t *testing.T) {
		c := newCluster(t, 1)
		c.Nodes[0].DataDir = copyOf(t, fixture)
		mq := c.up().connect()
		pending := func() int {
			lists, err := mq.Pending(t.Context(), 1)
			require.NoError(t, err)
			return lists[0].TimerCount + lists[0].TransactionCount
		}
		require.Equal(t, 2, pending())
		require.NoError(t, mq.DeleteTopic(t.Context(), topic))
		require.Eventually(t, func() bool { return pending() == 0 }, time.Minute, 10*time.Millisecond)
	})
	t.Run("a node serves it", func(t *testing.T) {
		c := newCluster(t, 1)
		c.Nodes[0].DataDir, c.sent = copyOf(t, fixture), 4
		c.up().send(1, 10)
		require.Equal(t, 1, c.holds(5))
		progress, err := c.connect().GroupProgress(t.Context(), "billing", topic)
		require.NoError(t, err)
		require.EqualValues(t, 2, progress[0].Committed)
	})
}

func TestDumpSelectsAndGetsPastDamage(t *testing.T) {
	dir := copyOf(t, fixture)
	require.Regexp(t, `^8 t1 @\d+ Append orders/0/3 2100-\S+ 1B KEYS="k3" PGROUP="shop" TAGS="grün" "3"\n$`,
		succeeds(t, "dump", dir, "--from", "8", "--to", "8", "--topic", topic, "--bodies"))
	require.Contains(t, succeeds(t, "dump", dir), "Append (duplicate) orders/0 ")
	require.Equal(t, 2, run(t, "dump", dir, "--from", "5", "--to", "4").status)

	damaged := segments(t, dir)[0]
	flip(t, damaged)
	require.Equal(t, damaged, verifyReport(t, dir).Faults[0].Path)
	require.Contains(t, refused(t, dir, damaged+" is damaged: entry 7", "dump", dir).out, "Noop")
	require.Contains(t, succeeds(t, "dump", dir, "--from", "8"), "Retain")
}

func TestWrongFolderIsRefusedUntouched(t *testing.T) {
	newer, foreign, busy := copyOf(t, fixture), t.TempDir(), copyOf(t, fixture)
	identity := strings.Replace(contents(t, newer)["identity"], `"format":1`, `"format":3`, 1)
	require.NoError(t, os.WriteFile(filepath.Join(newer, "identity"), []byte(identity), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(foreign, "notes.txt"), []byte("not a log"), 0o600))
	lock, err := raftlog.LockFolder(busy)
	require.NoError(t, err)
	defer lock.Close()
	const anyPort = "127.0.0.1:0"
	for dir, why := range map[string]string{newer: "format 3", foreign: "not a keelmq data folder", busy: "in use"} {
		refused(t, dir, why, "serve", "--data", dir, "--broker-addr", anyPort, "--namesrv-addr", anyPort, "--http-addr", anyPort)
		refused(t, dir, why, "verify", dir)
		refused(t, dir, why, "dump", dir)
		refused(t, dir, why, "recover", dir, "--yes")
	}

	other := t.TempDir()
	refused(t, other, "holds no keelmq data", "verify", other)
	missing := filepath.Join(other, "typo")
	refused(t, other, "no such file", "recover", missing, "--yes")
	require.NoDirExists(t, missing)
	require.NoError(t, os.WriteFile(filepath.Join(other, "backup.json"), []byte(`{"format":3}`), 0o600))
	refused(t, other, "format 3", "restore", other, "--data", missing)
}
