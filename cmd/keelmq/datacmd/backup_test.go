package datacmd_test

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/cmd/keelmq/datacmd"
	"github.com/keelmq/keelmq/internal/faultfs"
	"github.com/keelmq/keelmq/internal/procs/procstest"
	"github.com/keelmq/keelmq/store"
)

func (c *cluster) backup(dir string) (result datacmd.BackupResult) {
	require.NoError(c.t, json.Unmarshal([]byte(succeeds(c.t, "backup", dir, "--json", "--timeout", "1m", "-n", c.namesrv())), &result))
	return result
}

// watched is a cluster that calls before ahead of each read of its log.
type watched struct {
	*client.Client
	before func(index uint64)
}

func (w watched) ReadLog(ctx context.Context, log client.LogRange, index uint64) ([]byte, error) {
	w.before(index)
	return w.Client.ReadLog(ctx, log, index)
}

func backUp(ctx context.Context, from datacmd.Cluster, fsys store.FS, dir string) (datacmd.BackupResult, error) {
	b := datacmd.Backup{Cluster: from, Broker: "broker-a", FS: fsys, Dir: dir, Progress: func(int64, int64) {}}
	return b.Run(ctx)
}

func verified(t *testing.T, dir string) *datacmd.Report {
	folder, err := datacmd.Open(dir)
	require.NoError(t, err)
	defer folder.Close()
	report, err := folder.Verify(t.Context(), func(int64, int64) {})
	require.NoError(t, err)
	require.Empty(t, report.Faults)
	return report
}

func TestBackupAndRestoreOfThree(t *testing.T) {
	old, dir := newCluster(t, 3).up(), filepath.Join(t.TempDir(), "my backup")
	old.send(300, 1000)
	old.send(1, client.MaxBodySize) // its entry needs several replies
	mq := old.connect()
	consumer, err := mq.NewConsumer(t.Context(), "billing", topic, client.WithStart(client.Earliest()), client.WithStopAtEnd())
	require.NoError(t, err)
	require.NoError(t, consumer.Run(t.Context(), func(context.Context, *client.Delivery) error { return nil }))
	require.NoError(t, consumer.Close())
	require.Greater(t, old.backup(dir).Copied, int64(client.MaxBodySize))

	// The second run fetches only what is new, and loses the leader while it does.
	old.send(1500, 1000)
	victim, reads := procstest.Leader(t, old.Group), 0
	second, err := backUp(t.Context(), watched{mq, func(uint64) {
		if reads++; reads == 2 {
			victim.Kill()
		}
	}}, store.OS{}, dir)
	require.NoError(t, err)
	require.False(t, victim.Running())
	require.InDelta(t, 1500*1200, second.Copied, 1500*200)
	require.Contains(t, succeeds(t, "verify", dir), "1801 messages")
	old.Kill()
	copied := segments(t, filepath.Join(dir, "log-1"))
	original := contents(t, victim.DataDir)
	for _, path := range copied[:len(copied)-2] { // the next leader has added to the end
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		require.True(t, original[filepath.Base(path)] == string(data), "%s differs from the node's", path)
	}

	// Not the lowest name: the blank n0 must not found a group of its own.
	restored := newCluster(t, 3)
	first := restored.Node("n1")
	require.Contains(t, succeeds(t, "restore", dir, "--data", first.DataDir, "--id", "n1", "--peers", restored.peers()), "Start n0 and n2")
	restored.up().sent = old.sent
	first.Kill()
	restored.send(1, 10)
	require.Zero(t, restored.holds(1802))
	progress, err := restored.connect().GroupProgress(t.Context(), "billing", topic)
	require.NoError(t, err)
	require.EqualValues(t, 301, progress[0].Committed)

	refused(t, dir, "the backup of another group", "backup", dir, "-n", restored.namesrv())
	refused(t, first.DataDir, "name an empty or new folder", "backup", first.DataDir, "-n", restored.namesrv())
	refused(t, first.DataDir, "name an empty or new folder", "restore", dir, "--data", first.DataDir)
	empty := t.TempDir()
	refused(t, empty, "no entry for this node", "restore", dir, "--data", empty, "--id", "n7", "--peers", restored.peers())
	refused(t, empty, "use keelmq recover", "restore", first.DataDir, "--data", empty)
	refused(t, dir, "use keelmq restore", "recover", dir, "--yes")
	flip(t, copied[1])
	refused(t, empty, copied[1]+" is damaged", "restore", dir, "--data", empty)
}

func TestBackupThatRetentionOvertakes(t *testing.T) {
	c, dir := newCluster(t, 1, "--retention-size", "256KiB").up(), t.TempDir()
	c.send(100, 1000)
	first := c.backup(dir)
	c.send(600, 1000)
	c.awaitRetention(first.Last + 1)

	// Until a new log is complete, the old one stays.
	ctx, interrupt := context.WithCancel(t.Context())
	_, err := backUp(ctx, watched{c.connect(), func(uint64) { interrupt() }}, store.OS{}, dir)
	require.ErrorIs(t, err, context.Canceled)
	require.EqualValues(t, 100, verified(t, dir).Messages)

	overtaken := false
	_, err = backUp(t.Context(), watched{c.connect(), func(index uint64) {
		if !overtaken {
			overtaken = true
			c.send(600, 1000)
			c.awaitRetention(index + 1)
		}
	}}, store.OS{}, dir)
	require.NoError(t, err)
	require.NoDirExists(t, filepath.Join(dir, "log-1"))

	restored := newCluster(t, 1)
	succeeds(t, "restore", dir, "--data", restored.Nodes[0].DataDir)
	require.Positive(t, restored.up().holds(1300))
}

func TestBackupSurvivesPowerLossAtAnyWrite(t *testing.T) {
	c, earlier := newCluster(t, 1).up(), t.TempDir()
	c.send(10, 1000)
	c.backup(earlier)
	c.send(90, 1000)
	mq := c.connect()
	for _, start := range []string{t.TempDir(), earlier} {
		for at, finished := 1, false; !finished; at++ {
			dir, fs := copyOf(t, start), faultfs.New()
			fs.PowerLossAt(at, uint64(at))
			_, err := backUp(t.Context(), mq, fs, dir)
			if finished = !fs.Down(); finished {
				require.NoError(t, err)
				require.NoError(t, fs.PowerLoss(0))
				require.EqualValues(t, 100, verified(t, dir).Messages, "a finished backup must be durable")
				continue
			}
			require.Error(t, err)
			if start == earlier {
				require.GreaterOrEqual(t, verified(t, dir).Messages, int64(10))
			}
			_, err = backUp(t.Context(), mq, faultfs.New(), dir)
			require.NoError(t, err)
			require.EqualValues(t, 100, verified(t, dir).Messages)
		}
	}
}

func TestLogIsServedOnlyToItsOwnBackup(t *testing.T) {
	mq := newCluster(t, 1).up().connect()
	log, err := mq.LogRange(t.Context(), "broker-a")
	require.NoError(t, err)
	_, err = mq.ReadLog(t.Context(), log, 0)
	require.ErrorIs(t, err, client.ErrInvalid)
	_, err = mq.ReadCheckpoint(t.Context(), log)
	require.ErrorIs(t, err, client.ErrLogExpired)
	log.Group = strings.ToUpper(log.Group) + "x"
	_, err = mq.ReadLog(t.Context(), log, 1)
	require.ErrorIs(t, err, client.ErrPermission)
}

func TestBackupOfTheLargestMessage(t *testing.T) {
	t.Parallel()
	old, dir := newCluster(t, 1, "--max-message-size", "16320KiB").up(), filepath.Join(t.TempDir(), "backup")
	old.send(1, client.LargestBodySize)
	old.backup(dir)
	restored := newCluster(t, 1) // its own limit is lower, which bounds only sends
	succeeds(t, "restore", dir, "--data", restored.Nodes[0].DataDir, "--id", restored.Nodes[0].Name)
	require.Zero(t, restored.up().holds(1))
}
