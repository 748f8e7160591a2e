// Package nemesis plans faults from a seed and injects them.
//
// A seed fixes the sequence of faults, their lengths and their random choices. Which node is leading, and
// how far the sequence gets in the time allowed, depend on the run. To add a fault, add it to Catalog.
package nemesis

import (
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// Families of faults. The last two need nodes that run on a machine.Machine.
const (
	Process = "process"
	Network = "network"
	Storage = "storage"
	Disk    = "disk"
	Clock   = "clock"
)

// Fault is one way to hurt a group.
type Fault struct {
	Name, Family string
	// Tolerated: if it strikes a whole group alone, sends must resume before it is healed.
	Tolerated bool
	// Alone: it only strikes a whole group, and nothing else does until that is whole again.
	Alone bool
	// Inject starts the fault, and tells the scene how to heal it.
	Inject func(*Scene)
}

// Catalog returns every fault.
func Catalog() []Fault {
	return slices.Concat(processFaults(), networkFaults(), storageFaults(), diskFaults(), spaceFaults(), clockFaults())
}

// NeedsMachine reports whether the shipped program cannot suffer the fault.
func (f Fault) NeedsMachine() bool { return f.Family == Disk || f.Family == Clock }

// Select returns the faults whose family, name or first words of the name are among names.
func Select(names []string) ([]Fault, error) {
	var faults []Fault
	for _, name := range names {
		before := len(faults)
		for _, f := range Catalog() {
			if f.Family == name || f.Name == name || strings.HasPrefix(f.Name, name+"-") {
				faults = append(faults, f)
			}
		}
		if len(faults) == before {
			return nil, fmt.Errorf("no fault or family of faults is called %q", name)
		}
	}
	return faults, nil
}

// Named returns the faults with exactly those names, in that order. It panics if there is none for a name.
func Named(names ...string) (faults []Fault) {
	catalog := Catalog()
	for _, name := range names {
		faults = append(faults, catalog[slices.IndexFunc(catalog, func(f Fault) bool { return f.Name == name })])
	}
	return faults
}

// An Episode is faults that overlap, and the calm after them.
type Episode struct {
	Steps []Step
	// Hasty: the next episode strikes during recovery, without waiting for progress.
	Hasty bool
	Calm  time.Duration
}

// A Step injects one fault and then lets time pass.
type Step struct {
	Fault Fault
	Seed  uint64
	Hold  time.Duration
}

// Plan yields an episode for each opening fault, and then episodes without end, or none if there are no faults.
func Plan(seed uint64, opening, faults []Fault) iter.Seq[Episode] {
	return func(yield func(Episode) bool) {
		rng := rand.New(rand.NewPCG(seed, 1))
		for _, f := range opening {
			e := planEpisode(rng, []Fault{f})
			if e.Steps = e.Steps[len(e.Steps)-1:]; !yield(e) {
				return
			}
		}
		for len(faults) > 0 && yield(planEpisode(rng, faults)) {
		}
	}
}

func planEpisode(rng *rand.Rand, faults []Fault) Episode {
	e := Episode{Hasty: rng.IntN(4) == 0, Calm: between(rng, 0, 300*time.Millisecond)}
	for range []int{1, 1, 1, 2, 2, 3}[rng.IntN(6)] {
		step := Step{Fault: faults[rng.IntN(len(faults))], Seed: rng.Uint64(), Hold: between(rng, 20*time.Millisecond, 400*time.Millisecond)}
		if step.Fault.Alone {
			e.Steps, e.Hasty = []Step{step}, false
			break
		}
		e.Steps = append(e.Steps, step)
	}
	// Most episodes outlast the failure detector, and a few the time for which a relay holds a request.
	longest := 700 * time.Millisecond
	if rng.IntN(16) == 0 {
		longest = 4 * time.Second
	}
	e.Steps[len(e.Steps)-1].Hold += between(rng, 0, longest)
	return e
}

func between(rng *rand.Rand, low, high time.Duration) time.Duration {
	return low + time.Duration(rng.Int64N(int64(high-low)))
}
