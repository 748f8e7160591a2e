// Command chaos is the chaos harness with released official clients as its consumers. It is a program of its
// own so that those clients stay out of the root module. Run it in this module's folder. See docs/chaos.md.
package main

import (
	"slices"

	chaos "github.com/keelmq/keelmq/jepsen-like"
	"github.com/keelmq/keelmq/jepsen-like/bugs"
	"github.com/keelmq/keelmq/jepsen-like/check"
	"github.com/keelmq/keelmq/jepsen-like/command"
	"github.com/keelmq/keelmq/jepsen-like/nemesis"
	"github.com/keelmq/keelmq/jepsen-like/workload"
)

var suite = command.Suite{
	Name: "keelmq-chaos-official", Usage: "run keelmq under faults, while official consumers fail messages",
	Profile: profile, Workloads: append(workload.Catalog(), official),
	Bugs: []bugs.Bug{{
		Name:      "failed-send-back-is-answered",
		Edits:     []bugs.Edit{{Package: "front/remoting", Old: "{golang, anyCause, staySilent},", New: "{golang, anyCause, giveError},"}},
		Faults:    []string{"shatter", "full-disk-all"},
		Workloads: []string{official.Name},
		Shows:     []check.Kind{check.Abandoned},
	}},
}

func main() { suite.Main() }

// profile opens every run with the two faults under which a send-back cannot be stored.
func profile(seed uint64) chaos.Config {
	c := chaos.Config{
		Seed: seed, Nodes: 3, Faults: nemesis.Catalog(), Workloads: []workload.Workload{workload.Catalog()[0], official},
		Opening: nemesis.Named("shatter", "full-disk-all"),
	}
	if seed%3 == 0 {
		c.Nodes = 5
	}
	if seed%2 == 0 {
		slices.Reverse(c.Opening)
	}
	return c
}
