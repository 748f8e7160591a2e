// Command keelmq-chaos runs keelmq under faults and checks its promises. See docs/chaos.md.
package main

import (
	chaos "github.com/keelmq/keelmq/jepsen-like"
	"github.com/keelmq/keelmq/jepsen-like/bugs"
	"github.com/keelmq/keelmq/jepsen-like/command"
	"github.com/keelmq/keelmq/jepsen-like/workload"
)

func main() {
	command.Suite{
		Name: "keelmq-chaos", Usage: "run keelmq under faults, and check its promises",
		Profile: chaos.Profile, Workloads: workload.Catalog(), Bugs: bugs.Catalog(),
	}.Main()
}
