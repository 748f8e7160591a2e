// Package chaos runs a group of real nodes under load and faults, and judges what its clients saw.
// docs/chaos.md describes the promises that it checks.
package chaos

import (
	"fmt"
	"slices"
	"time"

	"github.com/keelmq/keelmq/jepsen-like/history"
	"github.com/keelmq/keelmq/jepsen-like/nemesis"
	"github.com/keelmq/keelmq/jepsen-like/workload"
)

const segmentSize = 64 << 10

// Config describes one run.
type Config struct {
	Seed     uint64
	Duration time.Duration
	Nodes    int
	// RetentionSize is the nodes' --retention-size, or 0.
	RetentionSize int64
	Faults        []nemesis.Fault
	Workloads     []workload.Workload

	// Dir gets the history, the logs and the report, and keeps the data folders if there is an anomaly.
	Dir string
	// Shipped is the keelmq program. Rigged is keelmq-chaos, whose nodes run on a machine.Machine.
	Shipped, Rigged string
}

// Profile returns the run that a seed stands for. Neighbouring seeds differ in every respect, so that any
// few dozen in a row cover the combinations.
func Profile(seed uint64) Config {
	c := Config{Seed: seed, Nodes: 3, Faults: nemesis.Catalog(), Workloads: workload.Catalog()}
	if seed%3 == 0 {
		c.Nodes = 5
	}
	c.RetentionSize = []int64{0, 0, 4 * segmentSize, 0, 10 * segmentSize}[seed%5]
	c.Faults = slices.DeleteFunc(c.Faults, func(f nemesis.Fault) bool {
		return seed%50 == 25 || seed%4 == 1 && f.NeedsMachine() || seed%4 == 3 && f.Family == nemesis.Clock
	})
	c.Workloads = slices.DeleteFunc(c.Workloads, func(w workload.Workload) bool {
		return seed%8 == 6 && w.Timed || seed%7 < 2 && seed%2 == 0 && w.Locking
	})
	return c
}

func (c Config) binary() string {
	if slices.ContainsFunc(c.Faults, nemesis.Fault.NeedsMachine) {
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

func (c Config) maxClockJump() time.Duration {
	if slices.ContainsFunc(c.Workloads, func(w workload.Workload) bool { return w.Timed }) {
		return time.Second
	}
	return 24 * time.Hour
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
	return flags
}
