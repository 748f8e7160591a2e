package perf

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/cmd/keelmq/bench"
	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/internal/procs/procstest"
)

const storageBacklog = "backlog"

// storageRig is three nodes with default settings. It outlives the sub-benchmarks that share it.
type storageRig struct {
	*testing.B
	group *procs.Group
	mq    *client.Client
}

func storageStart(b *testing.B) storageRig {
	r := storageRig{B: b, group: procstest.Start(b, procs.Options{Size: 3})}
	var err error
	r.mq, err = client.Connect(b.Context(), strings.Join(r.group.NameServers(), ";"), client.WithTimeout(time.Minute))
	require.NoError(b, err)
	b.Cleanup(func() { _ = r.mq.Close() })
	return r
}

func (r storageRig) run(name string, measure func(storageRig)) {
	r.Run(name, func(b *testing.B) {
		measure(storageRig{b, r.group, r.mq})
		b.ReportMetric(0, "ns/op")
	})
}

// storageLoad is the full load: 1 KiB messages, one a request, 256 in flight.
func storageLoad(topic string, queues int) bench.Options {
	return bench.Options{
		Topic: topic, Queues: queues, Size: 1024, Batch: 1, InFlight: 256, Connections: 4, Pull: 32,
		Warmup: *storageRun / 4, Duration: *storageRun,
	}
}

func (r storageRig) must(result bench.Result, err error) bench.Result {
	require.NoError(r, err)
	require.Zero(r, result.Errors, result.FirstError)
	return result
}

// fill sends batches until the leader's log has this size.
func (r storageRig) fill(size int64) {
	load, leader := storageLoad(storageBacklog, 8), procstest.Leader(r, r.group)
	load.Batch, load.InFlight, load.Warmup, load.Duration = 128, 32, 0, 10*time.Minute
	ctx, full := context.WithCancel(r.Context())
	defer full()
	go func() {
		defer full()
		for ctx.Err() == nil && storageBytes(leader) < size {
			time.Sleep(20 * time.Millisecond)
		}
	}()
	// Stopping the load may fail it, and only the size counts.
	_, err := bench.Send(ctx, r.mq, load)
	require.GreaterOrEqual(r, storageBytes(leader), size, "the load ended with: %v", err)
	r.settle()
}

// settle waits until every node has applied all that any has.
func (r storageRig) settle() {
	var last uint64
	for _, n := range r.group.Nodes {
		status, err := n.Status(r.Context())
		require.NoError(r, err)
		last = max(last, status.AppliedIndex)
	}
	for _, n := range r.group.Nodes {
		require.Eventually(r, func() bool {
			status, _ := n.Status(r.Context())
			return status.AppliedIndex >= last
		}, 5*time.Minute, 10*time.Millisecond)
	}
}

func (r storageRig) term() uint64 {
	status, err := procstest.Leader(r, r.group).Status(r.Context())
	require.NoError(r, err)
	return status.Term
}

// storageFiles returns a node's files with an extension, oldest first.
func storageFiles(n *procs.Node, extension string) []string {
	paths, _ := filepath.Glob(filepath.Join(n.DataDir, "*."+extension)) // the pattern is valid
	return paths
}

func storageBytes(n *procs.Node) (total int64) {
	for _, path := range storageFiles(n, "seg") {
		total += storageSize(path)
	}
	return total
}

func storageSize(path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return info.Size()
}

// evict takes every node's log out of the page cache.
func (r storageRig) evict() {
	for _, n := range r.group.Nodes {
		for _, path := range storageFiles(n, "*") {
			f, err := os.Open(path)
			if os.IsNotExist(err) {
				continue // a temporary file
			}
			require.NoError(r, err)
			require.NoError(r, unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED))
			require.NoError(r, f.Close())
		}
	}
}

// storageProc returns a number from one of the kernel's files about a node, or zero while it is down.
func storageProc(n *procs.Node, file, name string) (value float64) {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", n.Process().Pid(), file))
	_, rest, _ := strings.Cut(string(text), name+":")
	_, _ = fmt.Sscan(rest, &value)
	return value
}

func storageAnonMiB(n *procs.Node) float64 { return storageProc(n, "status", "RssAnon") / 1024 }

func storageOpenFiles(n *procs.Node) float64 {
	files, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", n.Process().Pid()))
	return float64(len(files))
}

// peak returns the highest value on any node while work runs.
func (r storageRig) peak(sample func(*procs.Node) float64, work func()) (highest float64) {
	ctx, stop := context.WithCancel(r.Context())
	defer stop()
	result := make(chan float64, 1)
	go func() {
		var highest float64
		for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			for _, n := range r.group.Nodes {
				highest = max(highest, sample(n))
			}
		}
		result <- highest
	}()
	work()
	stop()
	highest = <-result
	require.Positive(r, highest)
	return highest
}
