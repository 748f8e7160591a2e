package perf

import (
	"context"
	"flag"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/cmd/keelmq/bench"
	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/internal/procs/procstest"
)

var (
	storageSizes = flag.String("stored", "1,10", "the sizes of the log in BenchmarkStorage, in GiB; the disk needs three times the largest, and 10 GiB more")
	storageRun   = flag.Duration("stored-run", 2*time.Second, "how long each load of BenchmarkStorage is measured")
)

// BenchmarkStorage fills a group once for each size. The later parts find the log
// larger by what the earlier ones have sent.
func BenchmarkStorage(b *testing.B) {
	for text := range strings.SplitSeq(*storageSizes, ",") {
		size, err := strconv.ParseFloat(text, 64)
		require.NoError(b, err)
		b.Run(text+"GiB", func(b *testing.B) {
			r := storageStart(b)
			idle := r.peak(storageAnonMiB, func() { time.Sleep(*storageRun / 2) })
			filling := r.peak(storageAnonMiB, func() { r.fill(int64(size * (1 << 30))) })
			r.run("CatchUp", storageRig.catchUp)
			r.run("Restart", storageRig.restart)
			r.run("ColdRead", storageRig.coldRead)
			r.run("Memory", func(r storageRig) {
				load := func() { r.must(bench.EndToEnd(r.Context(), r.mq, storageLoad("few", 8))) }
				r.ReportMetric(idle, "empty-MiB")
				r.ReportMetric(filling, "batches-MiB")
				r.ReportMetric(r.peak(storageAnonMiB, load), "load-MiB")
			})
			r.run("Queues", storageRig.manyQueues)
		})
	}
}

// catchUp wipes a follower, and times it from its start until it votes again.
// The leader reads the log from the disk.
func (r storageRig) catchUp() {
	leader, term := procstest.Leader(r, r.group), r.term()
	follower := r.group.Nodes[slices.IndexFunc(r.group.Nodes, func(n *procs.Node) bool { return n != leader })]
	follower.Kill()
	require.NoError(r, follower.Wipe())
	r.evict()
	began := time.Now()
	require.NoError(r, follower.Start())
	memory := r.peak(storageAnonMiB, func() {
		require.NoError(r, follower.WaitReady(r.Context()))
		r.settle()
	})
	r.ReportMetric(float64(storageBytes(follower))/1e6/time.Since(began).Seconds(), "MB/s")
	r.ReportMetric(float64(r.term()-term), "elections")
	r.ReportMetric(memory, "peak-MiB")
}

// restart times the worst case: the open segment, which a start replays, is nearly
// full. All three nodes are killed, and start together on the same cores.
func (r storageRig) restart() {
	const nearlyFull = 230 << 20
	openSegment := func() int64 {
		paths := storageFiles(r.group.Nodes[0], "seg")
		return storageSize(paths[len(paths)-1])
	}
	if openSegment() < nearlyFull {
		r.fill(storageBytes(r.group.Nodes[0]) + nearlyFull - openSegment())
	}
	r.ReportMetric(float64(openSegment())/(1<<20), "replayed-MiB")
	timed := func(unit string, kill func()) {
		kill()
		began := time.Now()
		procstest.Up(r, r.group)
		r.ReportMetric(time.Since(began).Seconds(), unit)
	}
	timed("leader-s", procstest.Leader(r, r.group).Kill)
	timed("all-s", r.group.Kill)
	timed("all-cold-s", func() {
		r.group.Kill()
		r.evict()
	})
}

// coldRead compares the sends' p99 without and with a reader of the oldest backlog.
func (r storageRig) coldRead() {
	load, term := storageLoad("few", 8), r.term()
	alone := r.must(bench.Send(r.Context(), r.mq, load))
	r.settle()
	r.evict()
	leader := procstest.Leader(r, r.group)
	before := storageProc(leader, "io", "read_bytes")

	// The sends are measured only while the read lasts.
	ctx, stop := context.WithCancel(r.Context())
	defer stop()
	load.Warmup = 0
	var read bench.Result
	failed := make(chan error, 1)
	go func() {
		defer stop()
		reading := storageLoad(storageBacklog, 8)
		reading.Warmup = 0
		var err error
		read, err = bench.Read(ctx, r.mq, reading)
		failed <- err
	}()
	beside := r.must(bench.Send(ctx, r.mq, load))
	require.NoError(r, <-failed)
	r.ReportMetric(float64(alone.P99Micros)/1000, "p99-alone-ms")
	r.ReportMetric(float64(beside.P99Micros)/1000, "p99-ms")
	r.ReportMetric(float64(beside.P99Micros)/float64(alone.P99Micros), "p99-ratio")
	r.ReportMetric(read.MiBPerSecond, "read-MiB/s")
	r.ReportMetric((storageProc(leader, "io", "read_bytes")-before)/(1<<20), "from-disk-MiB")
	r.ReportMetric(float64(r.term()-term), "elections")
}

func (r storageRig) manyQueues() {
	send := func(topic string, queues int) (rate, files float64) {
		files = r.peak(storageOpenFiles, func() {
			rate = r.must(bench.Send(r.Context(), r.mq, storageLoad(topic, queues))).MessagesPerSecond
		})
		r.settle()
		return rate, files
	}
	fewRate, fewFiles := send("few", 8)
	manyRate, manyFiles := send("many", 10_000)
	r.ReportMetric(fewRate, "msg/s-8")
	r.ReportMetric(manyRate, "msg/s-10000")
	r.ReportMetric(100*manyRate/fewRate, "rate-%")
	r.ReportMetric(fewFiles, "files-8")
	r.ReportMetric(manyFiles, "files-10000")

	queues, err := r.mq.TopicQueues(r.Context(), "many")
	require.NoError(r, err)
	used := 0.0
	for _, q := range queues {
		used += float64(min(q.MaxOffset, 1))
	}
	r.ReportMetric(used, "queues-used")
}
