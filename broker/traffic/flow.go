package traffic

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/keelmq/keelmq/internal/admission"
)

// SampleInterval is how often Counters.Sample must be called.
const SampleInterval = 5 * time.Second

// Window is a span over which rates are reported.
type Window int

// The windows are RocketMQ's.
const (
	TenSeconds Window = iota
	OneMinute
	TenMinutes
	OneHour
	OneDay
	windows
)

// windowSteps is the time between a window's samples, and how many steps it spans.
var windowSteps = [windows]struct {
	step  time.Duration
	count int
}{{SampleInterval, 2}, {10 * time.Second, 6}, {2 * time.Minute, 5}, {10 * time.Minute, 6}, {time.Hour, 24}}

// Tally is an amount of traffic.
type Tally struct{ Messages, Bytes, Requests int64 }

// Plus returns the sum of two tallies.
func (t Tally) Plus(other Tally) Tally {
	return Tally{t.Messages + other.Messages, t.Bytes + other.Bytes, t.Requests + other.Requests}
}

func (t Tally) minus(other Tally) Tally {
	return Tally{t.Messages - other.Messages, t.Bytes - other.Bytes, t.Requests - other.Requests}
}

type sample struct {
	at    time.Time
	total Tally
}

// Flow counts the messages that go into a topic, or out of it to one group.
type Flow struct {
	messages, bytes, requests, missed atomic.Int64
	// readers is, by queue ID, the client ID that pulled last.
	readers sync.Map
	// readersMemory is charged for those.
	readersMemory *admission.Allowance

	mu      sync.Mutex
	samples [windows][]sample
}

func newFlow() *Flow {
	f := new(Flow)
	f.sample(time.Now())
	return f
}

func (f *Flow) add(messages, bytes int) {
	f.messages.Add(int64(messages))
	f.bytes.Add(int64(bytes))
	f.requests.Add(1)
}

// AddMissed counts messages that expired before the group read them.
func (f *Flow) AddMissed(messages int64) { f.missed.Add(messages) }

// Missed returns the sum of those.
func (f *Flow) Missed() int64 { return f.missed.Load() }

// Total returns all that has flowed.
func (f *Flow) Total() Tally { return Tally{f.messages.Load(), f.bytes.Load(), f.requests.Load()} }

func (f *Flow) sample(now time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for w, spec := range windowSteps {
		// The slack keeps a tick that comes a little early from doubling the step.
		if s := f.samples[w]; len(s) == 0 || now.Sub(s[len(s)-1].at) > spec.step-SampleInterval/2 {
			f.samples[w] = append(s[max(len(s)-spec.count, 0):], sample{now, f.Total()})
		}
	}
}

// During returns what flowed in a window, and how many seconds that took.
func (f *Flow) During(w Window) (flowed Tally, seconds float64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	first := f.samples[w][0]
	return f.Total().minus(first.total), max(time.Since(first.at), SampleInterval).Seconds()
}

// Rate returns the messages a second of some flows together.
func Rate(w Window, flows ...*Flow) (rate float64) {
	for _, f := range flows {
		flowed, seconds := f.During(w)
		rate += float64(flowed.Messages) / seconds
	}
	return rate
}

// Reader returns the client ID that last pulled from a queue, if that is known.
func (f *Flow) Reader(queue int32) string {
	value, _ := f.readers.Load(queue)
	clientID, _ := value.(string)
	return clientID
}
