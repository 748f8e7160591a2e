package main

import (
	"context"
	"encoding/xml"
	"errors"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/cmd/keelmq/bench"
	"github.com/keelmq/keelmq/test/delay"
)

func TestMain(m *testing.M) {
	// The load generator does not retry, so a busy machine must cause no election.
	testFlags = []string{"--leader-idle", "3s"}
	if runtime.GOOS == "linux" {
		// Building may need the network.
		if err := errors.Join(errorOf(keelmqProgram)(), errorOf(ackProgram)(), delay.Isolate()); err != nil {
			log.Fatal(err)
		}
	}
	m.Run()
}

func smokeConfig(t *testing.T) config {
	if runtime.GOOS != "linux" {
		t.Skip("the rig reads /proc")
	}
	own := keelmqSystem
	own.fetch = errorOf(keelmqProgram)
	return config{
		schedule: schedule{Rounds: 1, Round: 200 * time.Millisecond}, systems: []system{own, securedSystem, ackSystem},
		rate: 200, out: t.TempDir(), data: t.TempDir(),
	}
}

func requireEmpty(t *testing.T, dir string) {
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Empty(t, left)
}

func TestSmoke(t *testing.T) {
	c := smokeConfig(t)
	c.workloads = slices.DeleteFunc(slices.Clone(workloads), func(w workload) bool { return w.kind == javaPair })
	missing := system{name: "kafka", title: "Missing", fetch: func() error { return errors.New("not served") }}
	c.systems = append([]system{missing}, c.systems...)
	_, err := compare(t.Context(), c)
	require.ErrorContains(t, err, "kafka")
	requireEmpty(t, c.data)

	saved, err := load(c.out)
	require.NoError(t, err)
	assert.Contains(t, saved.markdown(), "Missing was not measured to the end: `it could not be had: not served`")
	for _, s := range c.systems[1:] {
		o := saved.Systems[s.name]
		require.Empty(t, o.Failure)
		assert.Positive(t, o.Rounds[memoryRow.name][0].Value)
		assert.Positive(t, o.Rounds[startupRow.name][0].Value)
		var messages int64
		var cores float64
		for _, w := range c.workloads {
			if !s.takes(w) {
				assert.Empty(t, o.Rounds[w.name])
				continue
			}
			require.Len(t, o.Rounds[w.name], 1)
			// A busy machine may get little or nothing done in so short a round.
			r := o.Rounds[w.name][0]
			assert.Regexp(t, "^$|^no message was measured$|^it delivered only", r.trouble(), "%s %s", s.name, w.name)
			messages += r.Result.Messages
			cores += r.Result.ServerCores
		}
		assert.Positive(t, messages)
		assert.Positive(t, cores)
	}
	chart, err := os.ReadFile(filepath.Join(c.out, "chart.svg"))
	require.NoError(t, err)
	require.NoError(t, xml.Unmarshal(chart, new(struct{})))
}

func TestAnInterruptLeavesNothingBehind(t *testing.T) {
	c := smokeConfig(t)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var started *cluster
	own := c.systems[0]
	c.workloads, c.systems[0].start = workloads[:1], func(ctx context.Context, c *cluster) (driver, error) {
		defer interrupt()
		started = c
		return own.start(ctx, c)
	}
	saved, err := compare(ctx, c)
	require.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, []string{subject}, saved.measured())
	requireEmpty(t, c.data)
	require.Len(t, started.servers, replicas)
	for _, s := range started.servers {
		exited, _ := s.Exited()
		assert.True(t, exited)
	}
}

func TestSoak(t *testing.T) {
	c := smokeConfig(t)
	r, err := soak(t.Context(), c.data, 2*time.Second)
	require.NoError(t, err)
	require.NotEmpty(t, r.Windows)
	assert.Positive(t, r.Windows[0].AnonymousMiB)
	assert.Positive(t, r.LogBytes)
	requireEmpty(t, c.data)
}

func TestSoakReportFindsTheWorstWindow(t *testing.T) {
	report := soakResult{Windows: []window{{Rate: 100}, {Rate: 40}, {Rate: 120}}}.markdown()
	assert.Contains(t, report, "| Worst ÷ median, which must reach 0.5 | 0.4: missed |")
}

func TestArithmetic(t *testing.T) {
	assert.Equal(t, spread{20, 10, 90}, summarize([]float64{90, 10, 20}))
	assert.Equal(t, spread{25, 10, 90}, summarize([]float64{90, 10, 20, 30}))
	assert.Equal(t, spread{5, 2, 12}, spread{100, 80, 120}.over(spread{20, 10, 40}))
	for bound, want := range map[float64][2]string{
		1: {"met", "missed"}, 3: {"met, within the spread", "missed, within the spread"},
		4: {"met, within the spread", "met, within the spread"}, 7: {"missed", "met"},
	} {
		assert.Equal(t, want, [2]string{throughput.verdict(spread{4, 2, 6}, bound), p99.verdict(spread{4, 2, 6}, bound)}, bound)
	}
	for value, want := range map[float64]string{123456: "123,000", 999.7: "1,000", 1.0 / 3: "0.333", 0: "0", 4: "4"} {
		assert.Equal(t, want, number(value))
	}
}

func TestRatiosAreAgainstTheBetterPeer(t *testing.T) {
	of := func(title string, rate, latency float64) *outcome {
		return &outcome{Title: title, Rounds: map[string][]round{
			"send-1KiB":  {{Value: rate}, {Failure: "lost"}, {Value: 2 * rate}, {Value: 3 * rate}},
			"lone":       {{Value: latency}},
			"lone-2ms":   {{Value: 2000}},
			"p50-16-2ms": {{Value: 2200}},
		}}
	}
	report := (&results{Systems: map[string]*outcome{subject: of("own", 500, 40), "dledger-4": of("old", 100, 200), "dledger-5": of("new", 50, 100)}}).markdown()
	for _, line := range []string{
		"| One message a request, 1 KiB, msg/s | 1,000 (500–1,500) † | 200 (100–300) † | 100 (50–150) † |",
		"| One message a request, 1 KiB | old | 5 (1.67–15) | ≥ 5.5: missed, within the spread | ≥ 7: missed, within the spread |",
		"| One message a request, 1 KiB | JetStream " + natsVersion + " | not measured | ≥ 1.5 | ≥ 2 |",
		"| 2 ms apart, 16 in flight, p50 | 2 ms apart, lone send, p50 | 1.1 | ≤ 1.2: met | ≤ 1.05: missed |",
		"| Lone send, p50 | new | 0.4 | ≤ 0.5: met | ≤ 0.333: missed |",
		"- old, send-1KiB, round 2: `lost`",
	} {
		assert.Contains(t, report, line)
	}
}

func TestWhatDoesNotCount(t *testing.T) {
	tally := newTally()
	tally.count(1, 10, time.Second, nil)
	tally.open()
	tally.count(32, 10, time.Millisecond, nil)
	tally.count(32, 10, time.Second, errors.New("busy"))
	r := tally.shut()
	assert.Equal(t, []int64{32, 1, 1000}, []int64{r.Messages, r.Errors, r.MaxMicros})
	assert.Equal(t, "busy", r.FirstError)

	at100, distant := workload{Options: bench.Options{Rate: 100}}, loneAt(near)
	assert.NoError(t, usable(bench.Result{Messages: 1, MessagesPerSecond: 99}, at100))
	assert.Error(t, usable(bench.Result{Messages: 1, MessagesPerSecond: 80}, at100))
	assert.Error(t, usable(bench.Result{Errors: 1}, headline))
	assert.NoError(t, usable(bench.Result{Messages: 1, P50Micros: 2100}, distant))
	assert.ErrorContains(t, usable(bench.Result{Messages: 1, P50Micros: 1900}, distant), "did not wait for a replica")

	assert.NoError(t, refusal(&nats.Msg{Data: []byte(`{"stream":"send","seq":1}`)}))
	assert.Error(t, refusal(&nats.Msg{Data: []byte(`{"error":{"code":503},"stream":"send","seq":0}`)}))
	assert.Error(t, refusal(&nats.Msg{Header: nats.Header{"Status": {"503"}}}))
}

func TestEveryTargetHasWorkloadsThatMeasureIt(t *testing.T) {
	cells := func(c config) (measured []cell) {
		for _, s := range systems {
			for _, row := range append(rowsOf(c.workloadsOf(s)), footprint...) {
				measured = append(measured, cell{s.name, row.name})
			}
		}
		return measured
	}
	all, selected := cells(config{workloads: workloads}), cells(config{workloads: workloads, onlyTargets: true})
	for _, target := range slices.Concat(mainTargets, furtherTargets) {
		assert.Subset(t, all, append([]cell{target.own}, target.against...))
	}
	for _, target := range mainTargets {
		assert.Subset(t, selected, []cell{target.own, target.against[0]})
	}
	assert.NotContains(t, selected, cell{"dledger-5", headline.name})
	assert.NotContains(t, selected, cell{subject, "batch"})
}

func TestSteady(t *testing.T) {
	steps := func(compilerCores float64, rates ...float64) (all []step) {
		for _, rate := range rates {
			all = append(all, step{rate, compilerCores})
		}
		return all
	}
	assert.True(t, steady(steps(0.01, 10, 50, 100, 90, 110, 105, 95, 108)))
	assert.False(t, steady(steps(0.01, 100, 100, 100, 100, 100)), "too few")
	assert.False(t, steady(steps(0.01, 100, 103, 106, 109, 112, 115)), "still rising")
	assert.False(t, steady(steps(0.3, 100, 100, 100, 100, 100, 100)), "still compiling")
	assert.False(t, steady(steps(0, 0, 0, 0, 0, 0, 0)), "stalled")
}

func TestChoose(t *testing.T) {
	chosen, err := choose(systems, "keelmq, dledger-4")
	require.NoError(t, err)
	assert.Equal(t, []string{"dledger-4", "keelmq"}, names(chosen))
	_, err = choose(systems, "rabbit")
	assert.ErrorContains(t, err, `"rabbit" is not one of`)
}
