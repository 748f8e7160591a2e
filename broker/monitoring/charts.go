package monitoring

import (
	"slices"
	"sync"
	"time"

	"github.com/keelmq/keelmq/broker/traffic"
	"github.com/keelmq/keelmq/message"
)

// chartPoints is half an hour of samples.
const chartPoints = 360

// Point is a figure at a time, in epoch ms.
type Point struct {
	Time  int64
	Value float64
}

// Morning is the messages that had come in and gone out by a local midnight.
type Morning struct{ In, Out int64 }

// charts is the recent past. Every node keeps its own, so a new leader has the
// groups' lag from before its election.
type charts struct {
	mu               sync.Mutex
	in, out          []Point
	lag              map[string][]Point
	yesterday, today Morning
	day              int
}

// Run samples the traffic and the groups' lag until done is closed.
func (m *Monitor) Run(done <-chan struct{}) {
	tick := time.NewTicker(traffic.SampleInterval)
	defer tick.Stop()
	for {
		m.sample(time.Now())
		select {
		case <-tick.C:
		case <-done:
			return
		}
	}
}

func (m *Monitor) sample(now time.Time) {
	m.traffic.Sample(now, func(key traffic.Key) bool {
		_, topicExists := m.replica.Topic(key.Topic)
		return topicExists && (key.Group == "" || message.IsSystemGroup(key.Group) || m.replica.GroupStatus(key.Group).Exists)
	})
	names, lags := m.groupNames(), map[string]int64{}
	for _, name := range names[:min(len(names), m.opts.Charts)] {
		lags[name] = m.backlog(name, m.replica.GroupTopics(name)).Lag
	}

	c := &m.charts
	c.mu.Lock()
	defer c.mu.Unlock()
	add := func(points []Point, value float64) []Point {
		return append(points[max(len(points)+1-chartPoints, 0):], Point{now.UnixMilli(), value})
	}
	c.in, c.out = add(c.in, traffic.Rate(traffic.TenSeconds, m.traffic.In)), add(c.out, traffic.Rate(traffic.TenSeconds, m.traffic.Out))
	lag := make(map[string][]Point, len(lags))
	for name, value := range lags {
		lag[name] = add(c.lag[name], float64(value))
	}
	c.lag = lag
	if c.day != now.YearDay() {
		c.day, c.yesterday, c.today = now.YearDay(), c.today, Morning{m.traffic.In.Total().Messages, m.traffic.Out.Total().Messages}
	}
}

// rates returns the messages a second that have come in and gone out, up to now.
func (m *Monitor) rates() (in, out []Point) {
	m.charts.mu.Lock()
	defer m.charts.mu.Unlock()
	return upToNow(m.charts.in, traffic.Rate(traffic.TenSeconds, m.traffic.In)), upToNow(m.charts.out, traffic.Rate(traffic.TenSeconds, m.traffic.Out))
}

func (c *charts) lagOf(group string, present int64) []Point {
	c.mu.Lock()
	defer c.mu.Unlock()
	return upToNow(c.lag[group], float64(present))
}

func (c *charts) mornings() (yesterday, today Morning) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.yesterday, c.today
}

// upToNow returns a copy of a series that ends with the present value.
func upToNow(series []Point, present float64) []Point {
	return append(slices.Clone(series), Point{time.Now().UnixMilli(), present})
}
