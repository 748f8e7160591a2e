package datacmd_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/internal/procs/procstest"
)

func TestMain(m *testing.M) { procstest.Main(m) }

const (
	topic    = "orders"
	patience = time.Minute
)

// result is how a run of the program ended.
type result struct {
	status   int
	out, err string
}

func run(t *testing.T, args ...string) result {
	t.Helper()
	var out, errOut bytes.Buffer
	cmd := exec.CommandContext(t.Context(), procstest.Binary(t), args...)
	cmd.Stdout, cmd.Stderr, cmd.Env = &out, &errOut, []string{}
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		require.NoError(t, err)
	}
	return result{cmd.ProcessState.ExitCode(), out.String(), errOut.String()}
}

func succeeds(t *testing.T, args ...string) string {
	t.Helper()
	r := run(t, args...)
	require.Zero(t, r.status, "keelmq %v: %s", args, r.err)
	return r.out
}

// refused checks that a command fails, says why, and leaves dir as it was.
func refused(t *testing.T, dir, why string, args ...string) result {
	t.Helper()
	before := contents(t, dir)
	r := run(t, args...)
	require.NotZero(t, r.status, "keelmq %v", args)
	require.Contains(t, r.err, why)
	require.True(t, assert.ObjectsAreEqual(before, contents(t, dir)), "keelmq %v changed %s", args, dir)
	return r
}

// contents returns every file under dir, by relative path.
func contents(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(filepath.Join(dir, path))
		files[path] = string(data)
		return err
	}))
	return files
}

func copyOf(t *testing.T, dir string) string {
	to := filepath.Join(t.TempDir(), "copy")
	require.NoError(t, os.CopyFS(to, os.DirFS(dir)))
	return to
}

// flip damages a file's last byte.
func flip(t *testing.T, path string) {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	data[len(data)-1] ^= 1
	require.NoError(t, os.WriteFile(path, data, 0o600))
}

func segments(t *testing.T, dir string) []string {
	paths, err := filepath.Glob(filepath.Join(dir, "*.seg"))
	require.NoError(t, err)
	return paths
}

// cluster is real nodes with small segments.
type cluster struct {
	*procs.Group
	t    *testing.T
	sent int
}

func newCluster(t *testing.T, size int, flags ...string) *cluster {
	flags = append(flags, "--segment-size", "64KiB", "--drain", "0s")
	return &cluster{Group: procstest.New(t, procs.Options{Size: size, Flags: flags}), t: t}
}

func (c *cluster) up() *cluster {
	procstest.Up(c.t, c.Group)
	return c
}

func (c *cluster) namesrv() string { return strings.Join(c.NameServers(), ";") }

func (c *cluster) peers() string {
	var peers []string
	for _, n := range c.Nodes {
		peers = append(peers, n.Name+"="+n.PeerAddr)
	}
	return strings.Join(peers, ",")
}

func (c *cluster) connect() *client.Client {
	mq, err := client.Connect(c.t.Context(), c.namesrv(), client.WithTimeout(patience))
	require.NoError(c.t, err)
	c.t.Cleanup(func() { _ = mq.Close() })
	return mq
}

// send adds messages to the topic's one queue. Each starts with its offset.
func (c *cluster) send(count, size int) {
	ctx, mq := c.t.Context(), c.connect()
	defer mq.Close()
	require.NoError(c.t, mq.CreateTopic(ctx, topic, client.TopicSettings{Queues: 1}))
	producer, err := mq.NewProducer(ctx, client.WithBatchSize(32<<10))
	require.NoError(c.t, err)
	for range count {
		m := client.Message{Topic: topic, Body: bytes.Repeat([]byte{' '}, size)}
		copy(m.Body, fmt.Sprint(c.sent))
		require.NoError(c.t, producer.SendAsync(ctx, m, func(_ client.Receipt, err error) { assert.NoError(c.t, err) }))
		c.sent++
	}
	require.NoError(c.t, producer.Close())
}

// holds checks that the topic has its messages from some offset up to end, and returns that offset.
func (c *cluster) holds(end int) (first int) {
	mq := c.connect()
	defer mq.Close()
	reader, err := mq.NewReader(c.t.Context(), topic, client.WithStart(client.Earliest()), client.WithStopAtEnd())
	require.NoError(c.t, err)
	var offsets []int
	for m, err := range reader.Messages(c.t.Context()) {
		require.NoError(c.t, err)
		require.Equal(c.t, fmt.Sprint(m.Offset), string(bytes.TrimSpace(m.Body)))
		offsets = append(offsets, int(m.Offset))
	}
	require.NotEmpty(c.t, offsets)
	require.True(c.t, slices.IsSorted(offsets))
	require.Equal(c.t, [2]int{end - len(offsets), end - 1}, [2]int{offsets[0], offsets[len(offsets)-1]})
	return offsets[0]
}

// awaitRetention waits until the leader has deleted an entry.
func (c *cluster) awaitRetention(index uint64) {
	require.Eventually(c.t, func() bool {
		status, _ := procstest.Leader(c.t, c.Group).Status(c.t.Context())
		return status.FirstIndex > index
	}, patience, 20*time.Millisecond)
}
