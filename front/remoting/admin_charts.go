package remotingfront

import (
	"slices"
	"sync"
	"time"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

const (
	sampleInterval = 5 * time.Second
	// chartPoints is half an hour of samples.
	chartPoints = 360
	// maxCharted bounds the groups whose lag is sampled, as does one for each MiB of memory.
	maxCharted = 2000
)

// charts is the recent past. Every node keeps its own, so a new leader has the
// groups' lag from before its election.
type charts struct {
	mu      sync.Mutex
	in, out []remoting.Point
	lag     map[string][]remoting.Point
	// mornings is the totals at the last two local midnights, the earlier first.
	mornings [2]struct{ in, out int64 }
	day      int
}

// keepSampling runs until the group stops.
func (b *Broker) keepSampling() {
	tick := time.NewTicker(sampleInterval)
	defer tick.Stop()
	for {
		b.sample(time.Now())
		select {
		case <-tick.C:
		case <-b.group.Done():
			return
		}
	}
}

func (b *Broker) sample(now time.Time) {
	b.traffic.sample(now, func(key flowKey) (exists bool) {
		b.replica.View(func(s *fsm.State) {
			exists = s.Topics[key.topic] != nil && (key.group == "" || message.IsSystemGroup(key.group) || s.Groups[key.group] != nil)
		})
		return exists
	})
	names, lags := b.groupNames(), map[string]int64{}
	for _, name := range names[:min(len(names), maxCharted, int(b.room.memory>>20))] {
		b.replica.View(func(s *fsm.State) { lags[name] = b.summarize(s, name).Lag })
	}

	c := &b.charts
	c.mu.Lock()
	defer c.mu.Unlock()
	add := func(points []remoting.Point, value float64) []remoting.Point {
		return append(points[max(len(points)+1-chartPoints, 0):], remoting.Point{Time: now.UnixMilli(), Value: value})
	}
	c.in, c.out = add(c.in, b.traffic.in.rate(tenSeconds)), add(c.out, b.traffic.out.rate(tenSeconds))
	lag := make(map[string][]remoting.Point, len(lags))
	for name, value := range lags {
		lag[name] = add(c.lag[name], float64(value))
	}
	if c.lag = lag; c.day != now.YearDay() {
		c.day, c.mornings[0] = now.YearDay(), c.mornings[1]
		c.mornings[1].in, c.mornings[1].out = b.traffic.in.messages.Load(), b.traffic.out.messages.Load()
	}
}

// upToNow returns a copy of one of the charts' series that ends with the present value.
func (c *charts) upToNow(series func() []remoting.Point, value float64) []remoting.Point {
	c.mu.Lock()
	defer c.mu.Unlock()
	return append(slices.Clone(series()), remoting.Point{Time: time.Now().UnixMilli(), Value: value})
}

// groupNames lets a caller look at one group at a time, since a long View holds up commits.
func (b *Broker) groupNames() (names []string) {
	b.replica.View(func(s *fsm.State) {
		for name, g := range s.Groups {
			if !(g.Deleted && !b.opts.AutoCreateGroups) {
				names = append(names, name)
			}
		}
	})
	slices.Sort(names)
	return slices.DeleteFunc(names, func(name string) bool { return name == redriveGroup })
}
