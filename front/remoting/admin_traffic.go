package remotingfront

import (
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/keelmq/keelmq/internal/admission"
)

const (
	// maxFlows bounds the topics and groups that have counters of their own, as does
	// their memory. The rest count only towards the totals.
	maxFlows   = 100_000
	flowMemory = 4 << 10
	// readerMemory is that of one of flow.readers.
	readerMemory = 160
)

// flowKey names the messages that go into a topic or, with a group, out of it.
type flowKey struct {
	topic, group string
	// kind is RocketMQ's message_type, for those that go in.
	kind string
}

// Values of flowKey.kind.
const (
	kindNormal      = "normal"
	kindDelay       = "delay"
	kindTransaction = "transaction"
)

// tally is a flow's counters at one moment.
type tally struct {
	at                        time.Time
	messages, bytes, requests int64
}

func (t tally) plus(other tally) tally {
	return tally{t.at, t.messages + other.messages, t.bytes + other.bytes, t.requests + other.requests}
}

// window is a span over which rates are reported, as in RocketMQ.
type window int

const (
	tenSeconds window = iota
	oneMinute
	tenMinutes
	oneHour
	oneDay
	windows
)

// windowSteps is the time between a window's samples, and how many steps it spans.
var windowSteps = [windows]struct {
	step  time.Duration
	count int
}{{sampleInterval, 2}, {10 * time.Second, 6}, {2 * time.Minute, 5}, {10 * time.Minute, 6}, {time.Hour, 24}}

// flow counts without a lock. Only sampling and reporting take one.
type flow struct {
	messages, bytes, requests atomic.Int64
	// missed counts the messages that expired before the group read them.
	missed atomic.Int64
	// readers is, by queue ID, the client ID that pulled last.
	readers sync.Map
	// readersRoom is charged for those.
	readersRoom *admission.Allowance

	mu      sync.Mutex
	samples [windows][]tally
}

func (f *flow) add(messages, bytes int) {
	f.messages.Add(int64(messages))
	f.bytes.Add(int64(bytes))
	f.requests.Add(1)
}

func (f *flow) tally(now time.Time) tally {
	return tally{now, f.messages.Load(), f.bytes.Load(), f.requests.Load()}
}

func (f *flow) sample(now time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for w, spec := range windowSteps {
		// The slack keeps a tick that comes a little early from doubling the step.
		if s := f.samples[w]; len(s) == 0 || now.Sub(s[len(s)-1].at) > spec.step-sampleInterval/2 {
			f.samples[w] = append(s[max(len(s)-spec.count, 0):], f.tally(now))
		}
	}
}

// during returns what flowed in a window, and how many seconds that took.
func (f *flow) during(w window) (flowed tally, seconds float64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	first, last := f.samples[w][0], f.tally(time.Now())
	flowed = tally{last.at, last.messages - first.messages, last.bytes - first.bytes, last.requests - first.requests}
	return flowed, max(last.at.Sub(first.at), sampleInterval).Seconds()
}

func (f *flow) rate(w window) float64 {
	flowed, seconds := f.during(w)
	return float64(flowed.messages) / seconds
}

// noteReader leaves a queue without a known reader if there is no room.
func (t *traffic) noteReader(f *flow, queue int32, clientID string) {
	if clientID == "" || f == t.overflow || f.reader(queue) == clientID {
		return
	}
	if _, known := f.readers.Load(queue); known || f.readersRoom.Take(readerMemory) {
		f.readers.Store(queue, clientID)
	}
}

func (f *flow) reader(queue int32) string {
	value, _ := f.readers.Load(queue)
	clientID, _ := value.(string)
	return clientID
}

func newFlow() *flow {
	f := new(flow)
	f.sample(time.Now())
	return f
}

// traffic is what this node has served while it led, since it started.
type traffic struct {
	started time.Time
	// misses counts the pulls that found nothing, and overflow stands in for the flows beyond maxFlows.
	in, out, misses, overflow *flow

	flows    sync.Map // from flowKey to *flow
	count    atomic.Int32
	maxFlows int
	readers  *admission.Budget
}

func newTraffic(limit int64) *traffic {
	return &traffic{
		started: time.Now(), in: newFlow(), out: newFlow(), misses: newFlow(), overflow: newFlow(),
		maxFlows: int(min(admission.PlanFor(limit).Flows/flowMemory, maxFlows)), readers: admission.NewBudget(admission.PlanFor(limit).QueueReaders),
	}
}

func (t *traffic) find(key flowKey) *flow {
	value, _ := t.flows.Load(key)
	f, _ := value.(*flow)
	return f
}

// flow returns a key's counters. Once they exist, it neither locks nor allocates.
func (t *traffic) flow(key flowKey) *flow {
	if f := t.find(key); f != nil {
		return f
	}
	if int(t.count.Load()) >= t.maxFlows {
		return t.overflow
	}
	fresh := newFlow()
	fresh.readersRoom = t.readers.Allowance(0)
	f, existed := t.flows.LoadOrStore(flowKey{strings.Clone(key.topic), strings.Clone(key.group), key.kind}, fresh)
	if !existed {
		t.count.Add(1)
	}
	return f.(*flow)
}

func (t *traffic) all(yield func(flowKey, *flow) bool) {
	t.flows.Range(func(key, f any) bool { return yield(key.(flowKey), f.(*flow)) })
}

func (t *traffic) stored(topic string, plan storePlan, messages, bytes int) {
	key := flowKey{topic: topic, kind: kindNormal}
	if plan.Half {
		key.kind = kindTransaction
	} else if plan.Due > 0 {
		key.kind = kindDelay
	}
	t.flow(key).add(messages, bytes)
	t.in.add(messages, bytes)
}

// into returns the flows into a topic.
func (t *traffic) into(topic string) (flows []*flow) {
	for _, kind := range []string{kindNormal, kindDelay, kindTransaction} {
		if f := t.find(flowKey{topic: topic, kind: kind}); f != nil {
			flows = append(flows, f)
		}
	}
	return flows
}

// outOf returns the flow from a topic to a group, if there is one.
func (t *traffic) outOf(topic, group string) []*flow {
	if f := t.find(flowKey{topic: topic, group: group}); f != nil {
		return []*flow{f}
	}
	return nil
}

// rateOf returns the messages a second of some flows, over the last minute.
func rateOf(flows []*flow) (rate float64) {
	for _, f := range flows {
		rate += f.rate(oneMinute)
	}
	return rate
}

// sample also forgets the idle flows of deleted topics and groups.
func (t *traffic) sample(now time.Time, exists func(flowKey) bool) {
	for _, f := range []*flow{t.in, t.out, t.misses} {
		f.sample(now)
	}
	for key, f := range t.all {
		if exists(key) || f.rate(oneMinute) > 0 {
			f.sample(now)
		} else {
			t.flows.Delete(key)
			t.count.Add(-1)
		}
	}
}
