package perf

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

// How a step's work grows when everything is ten times as large.
const (
	fixed  = 1
	linear = 10
	// square is for steps in which each consumer must read the list of all consumers.
	square = 100
)

// scaleStep is one thing that a user does. Steps build on those before them.
type scaleStep struct {
	name string
	work float64
	run  func(*scaleRig)
	// repeatable steps count with the best of three runs.
	repeatable bool
}

// BenchmarkScale takes a small group and one with ten times the load through the same steps.
// A step whose growth is well above its work does not scale.
func BenchmarkScale(b *testing.B) {
	small, large := scaleStart(b, 100), scaleStart(b, 1000)
	for _, step := range slices.Concat(scaleWireSteps, scaleConsoleSteps, scaleCommandSteps, scaleLastSteps) {
		smallMs, largeMs := step.measure(small), step.measure(large)
		b.Run(step.name, func(b *testing.B) {
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(smallMs, "1x-ms")
			b.ReportMetric(largeMs, "10x-ms")
			b.ReportMetric(largeMs/smallMs, "growth")
			b.ReportMetric(step.work, "work")
		})
	}
}

func (s scaleStep) measure(r *scaleRig) (ms float64) {
	var times []time.Duration
	for len(times) == 0 || s.repeatable && len(times) < 3 && times[0] < time.Second {
		start := time.Now()
		s.run(r)
		times = append(times, time.Since(start))
	}
	return slices.Min(times).Seconds() * 1000
}

// scaleRig is a group of three. It comes to have n consumers in one group on a topic of 10n queues, and
// beside them n topics with a group each, n dead letters, 10n timers and 200n messages.
type scaleRig struct {
	*kindsRig
	n         int64
	consumers []*scaleConsumer
	backup    string
	restored  string
}

const (
	wideTopic = "wide"
	wideGroup = "crowd"
)

func scaleStart(b *testing.B, n int64) *scaleRig {
	return &scaleRig{kindsRig: kindsStart(b, 3), n: n, backup: b.TempDir(), restored: b.TempDir()}
}

func (r *scaleRig) queues() int64 { return 10 * r.n }

func narrowName(i int64) string { return fmt.Sprint("narrow-", i) }
