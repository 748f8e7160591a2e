package driver

import (
	"cmp"
	"slices"
	"sync"
	"testing"
	"time"
)

// Style is how a consumer hands messages to the application.
type Style string

// Consumer styles.
const (
	// Push calls a listener.
	Push Style = "push"
	// Lite is polled: Java's lite pull consumer, and Poll and ACK of Go's pull consumer.
	Lite Style = "lite"
)

// Arrival is a delivery and the time at which it reached the test.
type Arrival struct {
	Delivery
	At time.Time
}

// Consumer is a member of a group. It accepts every message, and remembers what happens to it.
type Consumer struct {
	client

	mu          sync.Mutex
	arrivals    []Arrival
	assignments [][]Queue
}

// Consumer starts a consumer.
func (d *Driver) Consumer(t testing.TB, style Style, config Config) *Consumer {
	t.Helper()
	c := new(Consumer)
	c.client = d.open(t, string(style), config, c.record)
	return c
}

func (c *Consumer) record(event Reply) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, d := range event.Deliveries {
		c.arrivals = append(c.arrivals, Arrival{d, time.Now()})
	}
	if event.Event == Assigned {
		slices.SortFunc(event.Queues, compareQueues)
		if n := len(c.assignments); n == 0 || !slices.Equal(c.assignments[n-1], event.Queues) {
			c.assignments = append(c.assignments, event.Queues)
		}
	}
}

func compareQueues(a, b Queue) int {
	return cmp.Or(cmp.Compare(a.Broker, b.Broker), cmp.Compare(a.ID, b.ID))
}

// Arrivals returns all that was delivered so far, duplicates included.
func (c *Consumer) Arrivals() []Arrival {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clip(c.arrivals)
}

// Assignments returns each share of the topic's queues that the consumer has had, oldest first.
func (c *Consumer) Assignments() [][]Queue {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clip(c.assignments)
}

// Queues returns the consumer's present share of the topic's queues.
func (c *Consumer) Queues() []Queue {
	if all := c.Assignments(); len(all) > 0 {
		return all[len(all)-1]
	}
	return nil
}
