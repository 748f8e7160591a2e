package compat

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/internal/procs/procstest"
	"github.com/keelmq/keelmq/test/driver"
)

// A client behind the balancer is connected either to the leader, and loses its connection with it, or to
// a follower, and keeps it.
var placements = []struct {
	name     string
	onLeader bool
}{{"via follower", false}, {"via leader", true}}

// recovery is how long after the kill an app had its first acknowledgement of a new send, and a new
// message from every queue.
type recovery struct{ send, consume time.Duration }

// killLeaderBehindBalancer kills the leader under an app of each library, and checks that nothing is lost.
func killLeaderBehindBalancer(t testing.TB, onLeader bool, every time.Duration) map[driver.Flavor]recovery {
	b := startBalanced(t)
	leader := procstest.Leader(t, b.Group)
	if onLeader {
		b.steer(t, leader)
	} else {
		b.steer(t, slices.DeleteFunc(slices.Clone(b.Nodes), func(n *procs.Node) bool { return n == leader })...)
	}
	// The clients' only name server dies too, so no route poll can help them.
	apps := startApps(t, workload{nameServers: []string{leader.NamesrvAddr}, consumers: 1, every: every}, b.front)
	b.steer(t, b.Nodes...)

	killed := time.Now()
	leader.Kill()
	dead := time.Now()

	times := map[driver.Flavor]recovery{}
	for _, a := range apps {
		consumed := a.awaitFlow(t, pollPatience, dead, a.queues)
		sends := a.sendsSince(dead)
		first := sends[slices.IndexFunc(sends, func(s send) bool { return s.err == nil })]
		times[a.lib.Flavor] = recovery{send: first.end.Sub(killed), consume: consumed.Sub(killed)}
	}
	for _, a := range apps {
		a.awaitAllDelivered(t)
	}
	return times
}

func TestLeaderCrashBehindBalancer(t *testing.T) {
	t.Parallel()
	const (
		generous = 15 * time.Second
		// pullTimeout is how long Go and Java 4 wait for a held pull, even once its connection has closed.
		pullTimeout = 30 * time.Second
	)
	for _, p := range placements {
		t.Run(p.name, func(t *testing.T) {
			t.Parallel()
			for f, took := range killLeaderBehindBalancer(t, p.onLeader, 100*time.Millisecond) {
				t.Logf("%s sent after %s, consumed after %s", f.Name, took.send, took.consume)
				require.Less(t, took.send, generous, f.Name)
				if p.onLeader && f != driver.Java5 {
					took.consume -= pullTimeout
				}
				require.Less(t, took.consume, generous, f.Name)
			}
		})
	}
}

// BenchmarkLeaderCrashBehindBalancer reports the median and the worst recovery of each library, over b.N
// kills, each of a new group. The targets are 1 s to send and 4 s to consume.
func BenchmarkLeaderCrashBehindBalancer(b *testing.B) {
	for _, p := range placements {
		b.Run(p.name, func(b *testing.B) {
			samples := map[string][]time.Duration{}
			for b.Loop() {
				inRound(b, func(round testing.TB) {
					for f, took := range killLeaderBehindBalancer(round, p.onLeader, 10*time.Millisecond) {
						samples[f.Name+"-send"] = append(samples[f.Name+"-send"], took.send)
						samples[f.Name+"-consume"] = append(samples[f.Name+"-consume"], took.consume)
					}
				})
			}
			b.ReportMetric(0, "ns/op")
			for name, times := range samples {
				slices.Sort(times)
				b.ReportMetric(float64(times[len(times)/2].Milliseconds()), name+"-median-ms")
				b.ReportMetric(float64(times[len(times)-1].Milliseconds()), name+"-max-ms")
			}
		})
	}
}

// round is one iteration of a benchmark, with cleanups of its own.
type round struct {
	testing.TB
	cleanups []func()
}

func (r *round) Cleanup(f func()) { r.cleanups = append(r.cleanups, f) }

func inRound(b *testing.B, run func(testing.TB)) {
	r := &round{TB: b}
	defer func() {
		for _, f := range slices.Backward(r.cleanups) {
			f()
		}
	}()
	run(r)
}
