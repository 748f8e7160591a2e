// Package traffic counts what a node has served while it led, since it started.
// Sends and pulls write the counters, and package monitoring reports them.
//
// Invariants:
//   - Counting takes no lock and, once a flow exists, allocates nothing.
//   - The counters' memory is bounded. Topics and groups beyond MaxFlows count
//     only towards the totals.
package traffic

import (
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/keelmq/keelmq/internal/admission"
)

const (
	maxFlows = 100_000
	// The memory of a Flow, and of one of its readers.
	flowMemory, readerMemory = 4 << 10, 160
)

// Kind is the kind of message that a producer sends.
type Kind string

// The values are those of RocketMQ's metric label message_type.
const (
	Normal      Kind = "normal"
	Delayed     Kind = "delay"
	Transaction Kind = "transaction"
)

// Key names a flow. One into a topic has a Kind, and one out of it has a Group.
type Key struct {
	Topic, Group string
	Kind         Kind
}

// Counters is one node's traffic.
type Counters struct {
	Started time.Time
	// In and Out are the totals, and EmptyPulls counts the pulls that found nothing.
	In, Out, EmptyPulls *Flow
	// Evicted counts the clients that were removed for their silence.
	Evicted struct{ Consumers, Producers, FilterServers atomic.Int64 }
	// MaxFlows is how many flows may exist.
	MaxFlows int

	flows    sync.Map // from Key to *Flow
	count    atomic.Int32
	overflow *Flow // stands in for the flows beyond MaxFlows
	readers  *admission.Budget
}

// New returns the counters of a node with a memory limit, in bytes.
func New(memoryLimit int64) *Counters {
	return &Counters{
		Started: time.Now(), In: newFlow(), Out: newFlow(), EmptyPulls: newFlow(), overflow: newFlow(),
		MaxFlows: int(min(admission.PlanFor(memoryLimit).Flows/flowMemory, maxFlows)), readers: admission.NewBudget(admission.PlanFor(memoryLimit).QueueReaders),
	}
}

// Stored counts one send.
func (c *Counters) Stored(topic string, kind Kind, messages, bytes int) {
	c.flow(Key{Topic: topic, Kind: kind}).add(messages, bytes)
	c.In.add(messages, bytes)
}

// Pulling returns the flow of a pull, and notes its client, if known, as the queue's reader.
func (c *Counters) Pulling(topic, group string, queue int32, clientID string) *Flow {
	f := c.flow(Key{Topic: topic, Group: group})
	if clientID == "" || f == c.overflow || f.Reader(queue) == clientID {
		return f
	}
	_, affordable := f.readers.Load(queue)
	if !affordable {
		affordable = f.readersMemory.Take(readerMemory)
	}
	if affordable {
		f.readers.Store(queue, clientID)
	}
	return f
}

// Delivered counts a pull that found messages.
func (c *Counters) Delivered(f *Flow, messages, bytes int) {
	f.add(messages, bytes)
	c.Out.add(messages, bytes)
}

// FoundNothing counts a pull that did not.
func (c *Counters) FoundNothing() { c.EmptyPulls.add(0, 0) }

// Find returns a key's flow, or nil.
func (c *Counters) Find(key Key) *Flow {
	value, _ := c.flows.Load(key)
	f, _ := value.(*Flow)
	return f
}

func (c *Counters) flow(key Key) *Flow {
	if f := c.Find(key); f != nil {
		return f
	}
	if int(c.count.Load()) >= c.MaxFlows {
		return c.overflow
	}
	fresh := newFlow()
	fresh.readersMemory = c.readers.Allowance(0)
	f, existed := c.flows.LoadOrStore(Key{strings.Clone(key.Topic), strings.Clone(key.Group), key.Kind}, fresh)
	if !existed {
		c.count.Add(1)
	}
	return f.(*Flow)
}

// All yields every flow.
func (c *Counters) All(yield func(Key, *Flow) bool) {
	c.flows.Range(func(key, f any) bool { return yield(key.(Key), f.(*Flow)) })
}

// Into returns the flows into a topic.
func (c *Counters) Into(topic string) (flows []*Flow) {
	for _, kind := range []Kind{Normal, Delayed, Transaction} {
		if f := c.Find(Key{Topic: topic, Kind: kind}); f != nil {
			flows = append(flows, f)
		}
	}
	return flows
}

// OutOf returns the flow from a topic to a group, if there is one.
func (c *Counters) OutOf(topic, group string) []*Flow {
	if f := c.Find(Key{Topic: topic, Group: group}); f != nil {
		return []*Flow{f}
	}
	return nil
}

// Sample advances the windows, and forgets the idle flows whose topic or group no longer exists.
func (c *Counters) Sample(now time.Time, exists func(Key) bool) {
	for _, f := range []*Flow{c.In, c.Out, c.EmptyPulls} {
		f.sample(now)
	}
	for key, f := range c.All {
		if exists(key) || Rate(OneMinute, f) > 0 {
			f.sample(now)
		} else {
			c.flows.Delete(key)
			c.count.Add(-1)
		}
	}
}
