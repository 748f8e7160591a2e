package admission

import (
	"math"
	"runtime/metrics"
	"sync"
)

const (
	// floorShare is the part of its ceiling that a budget keeps however short memory is.
	floorShare = 16
	// connectionsFloorShare is the same for connections, whose ceiling is the whole limit.
	connectionsFloorShare = 32
	// leastMemory is the smallest limit that the plan fits in. The cap treats a lower one as this.
	leastMemory = 409 * mib
	// margin covers rounding, and the rounds in which a budget at its floor cannot give up its part of a shortage.
	margin = mib
)

// resizable is a budget whose limit the cap sets.
type resizable interface {
	Used() int64
	resize(limit int64)
}

// part is a budget under the cap.
type part struct {
	resizable
	ceiling int64
	// copies is how often each byte that it counts is in memory.
	copies int64
}

// heap is a measurement of all that the process keeps alive.
type heap struct {
	// collections counts the runs of the garbage collector. Each takes a new measurement.
	collections uint64
	live        int64
}

func measureHeap() heap {
	samples := []metrics.Sample{{Name: "/gc/cycles/total:gc-cycles"}, {Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	metrics.Read(samples)
	return heap{samples[0].Value.Uint64(), int64(samples[1].Value.Uint64() + samples[2].Value.Uint64())}
}

// overallCap keeps the budgets for work in progress within what the state leaves of the
// limit. It divides the free memory among them ahead of time, by moving their limits. So a
// request checks only its own budget, and no budget ever waits for another.
type overallCap struct {
	limit int64
	// target is the limit less the margin and the budgets that cannot shrink.
	target      int64
	connections *Budget
	measure     func() heap

	mu    sync.Mutex
	parts []part
	// uncounted is the live memory outside the budgets, as of that many collections.
	uncounted   int64
	collections uint64
}

func newOverallCap(plan Plan, connections *Budget) *overallCap {
	limit := max(plan.Memory, leastMemory)
	return &overallCap{limit: limit, target: limit - plan.fixed() - margin, connections: connections, measure: measureHeap}
}

func (c *overallCap) add(parts ...part) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.parts = append(c.parts, parts...)
}

// divide renews the limits. It returns how much connections must give up, which is
// more than zero only if the state has grown into their memory since they were accepted.
func (c *overallCap) divide() (excess int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var working, ceilings int64
	for _, p := range c.parts {
		working, ceilings = working+p.copies*p.Used(), ceilings+p.copies*p.ceiling
	}
	connected := c.connections.Used()
	// Below zero, it makes up for budgets that charge more than their users really take.
	if now := c.measure(); now.collections != c.collections {
		c.collections, c.uncounted = now.collections, now.live-working-connected
	}
	lasting := c.uncounted + connected
	free := c.target - lasting - working

	// Work in progress ends by itself, so it gives way to new connections.
	floor := c.limit / connectionsFloorShare
	forConnections := max(free/4, min(c.target-lasting-ceilings/floorShare, c.limit/64), floor-connected, 0)
	excess = max(min(lasting-c.limit, connected-floor), 0)
	c.connections.resize(connected + forConnections - excess)

	scale := float64(free-forConnections) / float64(ceilings)
	for _, p := range c.parts {
		limit := p.Used() + int64(math.Floor(scale*float64(p.ceiling)))
		p.resize(min(max(limit, p.ceiling/floorShare), p.ceiling))
	}
	return excess
}
