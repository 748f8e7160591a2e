// Package chaos runs a group of real nodes under load and faults, and judges what its clients saw.
// docs/chaos.md describes the promises that it checks.
package chaos

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/keelmq/keelmq/jepsen-like/history"
	"github.com/keelmq/keelmq/jepsen-like/nemesis"
	"github.com/keelmq/keelmq/jepsen-like/workload"
)

const (
	segmentSize = 64 << 10
	// ShortRetention lets messages expire by age several times over in a run.
	ShortRetention = 5 * time.Second
	// MaxRoundTrip is the longest that the nodes' default timeouts are meant for.
	MaxRoundTrip = 200 * time.Millisecond
)

// Config describes one run.
type Config struct {
	Seed     uint64
	Duration time.Duration
	Nodes    int
	// RoundTrip is added between every two nodes, for the whole run.
	RoundTrip time.Duration
	// Retention and RetentionSize are the nodes' flags of those names, or 0.
	Retention     time.Duration
	RetentionSize int64
	// Opening faults strike first, in this order.
	Opening, Faults []nemesis.Fault
	Workloads       []workload.Workload

	// Dir gets the history, the logs and the report, and keeps the data folders if there is an anomaly.
	Dir string
	// Shipped is the keelmq program. Rigged is keelmq-chaos, whose nodes run on a machine.Machine.
	Shipped, Rigged string
}

// Profile returns the run that a seed stands for. Neighbouring seeds differ in every respect, so that any
// few dozen in a row cover the combinations.
func Profile(seed uint64) Config {
	c := Config{Seed: seed, Nodes: 3, Faults: nemesis.Catalog(), Workloads: workload.Everyday()}
	if seed%3 == 0 {
		c.Nodes = 5
	}
	switch seed % 10 {
	case 2, 7:
		c.RetentionSize = 4 * segmentSize
	case 9:
		c.RetentionSize = 10 * segmentSize
	case 4:
		c.Retention = ShortRetention
	}
	// 11 shares no factor with the other rules, so every kind of run meets every distance.
	c.RoundTrip = map[uint64]time.Duration{2: 2, 3: 10, 5: 2, 7: 40, 10: 10}[seed%11] * time.Millisecond
	switch seed % 20 {
	case 4:
		c.Opening = nemesis.Named("clocks-behind")
	case 6:
		c.Workloads = append(c.Workloads, workload.TransactionFlood)
	case 16:
		c.Workloads = append(c.Workloads, workload.TimerFlood)
	}
	c.Faults = slices.DeleteFunc(c.Faults, func(f nemesis.Fault) bool { return seed%50 == 25 || seed%4 == 1 && f.NeedsMachine() })
	c.Workloads = slices.DeleteFunc(c.Workloads, func(w workload.Workload) bool { return seed%7 < 2 && seed%2 == 0 && w.Locking })
	return c
}

func (c Config) binary() string {
	if slices.ContainsFunc(slices.Concat(c.Opening, c.Faults), nemesis.Fault.NeedsMachine) {
		return c.Rigged
	}
	return c.Shipped
}

func (c Config) proof() (kinds []history.Kind) {
	for _, w := range c.Workloads {
		kinds = append(kinds, w.Proof...)
	}
	return kinds
}

func (c Config) settings() history.Settings {
	s := history.Settings{
		Nodes: c.Nodes, RoundTrip: c.RoundTrip, Retention: c.Retention, RetentionSize: c.RetentionSize, Duration: c.Duration, LockTrust: c.lockTrust(),
		FailingGroups: map[string]string{}, PopGroups: map[string]history.PopGroup{},
	}
	for _, w := range c.Workloads {
		maps.Copy(s.FailingGroups, w.FailingGroups)
		maps.Copy(s.PopGroups, w.PopGroups)
	}
	return s
}

// timeToFinish is how long the clients may need after the last fault.
func (c Config) timeToFinish() time.Duration {
	var slowness time.Duration
	for _, w := range c.Workloads {
		slowness = max(slowness, w.Slowness)
	}
	return nemesis.Patience + slowness
}

// lockTrust is short enough for locks to expire during a run, unless a real client relies on them.
func (c Config) lockTrust() time.Duration {
	if slices.ContainsFunc(c.Workloads, func(w workload.Workload) bool { return w.Locking }) {
		return 30 * time.Second
	}
	return workload.ShortLock
}

func (c Config) flags() []string {
	flags := []string{
		"--drain", "0s", "--scan-interval", "500ms", "--client-expiry", "5s", "--segment-size", fmt.Sprint(segmentSize), "--scrub-interval", "700ms",
		"--transaction-timeout", "1s", "--transaction-check-interval", "1s", "--transaction-check-max", "1000",
	}
	if c.lockTrust() == workload.ShortLock {
		flags = append(flags, "--lock-lifetime", workload.ShortLock.String())
	}
	if c.RetentionSize > 0 {
		flags = append(flags, "--retention-size", fmt.Sprint(c.RetentionSize))
	}
	if c.Retention > 0 {
		flags = append(flags, "--retention", c.Retention.String())
	}
	for _, w := range c.Workloads {
		flags = append(flags, w.Flags...) // the last of a name counts
	}
	return flags
}

func (c Config) env() (env []string) {
	for _, w := range c.Workloads {
		env = append(env, w.Env...)
	}
	return env
}
