package core

import (
	"flag"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/bench"
	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/internal/procs/procstest"
)

var soak = flag.Duration("soak", 10*time.Minute, "how long BenchmarkSoak runs")

// headline is one message of 1 KiB a request, with 256 in flight over 4 connections.
var headline = bench.Options{Topic: "bench", Queues: 8, Size: 1024, Batch: 1, InFlight: 256, Connections: 4, Pull: 32, Warmup: time.Second, Duration: 5 * time.Second}

func report(b *testing.B, result bench.Result, err error) {
	require.NoError(b, err)
	require.Zero(b, result.Errors, result.FirstError)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(result.MessagesPerSecond, "msg/s")
	b.ReportMetric(float64(result.P50Micros), "p50-µs")
	b.ReportMetric(float64(result.P99Micros), "p99-µs")
}

// BenchmarkWorkload runs each workload on three fresh nodes with default settings.
func BenchmarkWorkload(b *testing.B) {
	for _, w := range []struct {
		name   string
		adjust func(*bench.Options)
	}{
		{"send-1KiB", func(*bench.Options) {}},
		{"send-128B", func(o *bench.Options) { o.Size = 128 }},
		{"send-64KiB", func(o *bench.Options) { o.Size = 64 << 10 }},
		{"send-batch32", func(o *bench.Options) { o.Batch, o.InFlight = 32, 32 }},
		{"send-64-connections", func(o *bench.Options) { o.InFlight, o.Connections = 64, 64 }},
		{"send-alone", func(o *bench.Options) { o.InFlight, o.Connections = 1, 1 }},
	} {
		b.Run(w.name, func(b *testing.B) {
			o := headline
			w.adjust(&o)
			result, err := bench.Send(b.Context(), connect(b, procstest.Start(b, procs.Options{})), o)
			report(b, result, err)
		})
	}
	b.Run("end-to-end", func(b *testing.B) {
		result, err := bench.EndToEnd(b.Context(), connect(b, procstest.Start(b, procs.Options{})), headline)
		report(b, result, err)
	})
	b.Run("read-backlog", func(b *testing.B) {
		c, o := connect(b, procstest.Start(b, procs.Options{})), headline
		_, err := bench.Send(b.Context(), c, o)
		require.NoError(b, err)
		o.Warmup = 0
		result, err := bench.Read(b.Context(), c, o)
		report(b, result, err)
	})
}

// BenchmarkSoak saturates the machine and counts elections, of which there should be none.
func BenchmarkSoak(b *testing.B) {
	g := procstest.Start(b, procs.Options{Flags: []string{"--retention-size", "2GiB"}})
	term := func() uint64 {
		status, err := procstest.Leader(b, g).Status(b.Context())
		require.NoError(b, err)
		return status.Term
	}
	before, o := term(), headline
	o.Duration = *soak
	result, err := bench.Send(b.Context(), connect(b, g), o)
	b.ReportMetric(float64(term()-before), "elections")
	b.ReportMetric(float64(result.MaxMicros), "max-µs")
	report(b, result, err)
}
