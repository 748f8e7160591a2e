package message

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// Properties that decide the order in which POP consumers get messages.
const (
	PropertyMessageGroup = "__SHARDINGKEY"
	PropertyPriority     = "_SYS_MSG_PRIORITY_"
)

// MaxInvisibleTime is the longest that a POP consumer can hide a message at a time.
const MaxInvisibleTime = 12 * time.Hour

// maxRetryDelays bounds the list of a RetryPolicy.
const maxRetryDelays = 64

// RetryPolicy is how long a group's gRPC consumers hide a message that has failed. Its JSON
// is RocketMQ's, on the wire and in the log. Nil is the default, and none is ever changed.
type RetryPolicy struct {
	// Type is EXPONENTIAL, or CUSTOMIZED for a list. Empty means a list too.
	Type    string         `json:"type,omitempty"`
	List    *RetryList     `json:"customizedRetryPolicy,omitempty"`
	Growing *GrowingDelays `json:"exponentialRetryPolicy,omitempty"`
}

// RetryList has a delay in ms for each retry. The last one repeats.
type RetryList struct {
	Next []int64 `json:"next"`
}

// GrowingDelays are in ms. A field that is zero has its default.
type GrowingDelays struct {
	Initial    int64 `json:"initial,omitempty"`
	Max        int64 `json:"max,omitempty"`
	Multiplier int64 `json:"multiplier,omitempty"`
}

// IsDefault reports whether the policy asks for nothing of its own.
func (p *RetryPolicy) IsDefault() bool {
	return p == nil || *p == RetryPolicy{} || *p == RetryPolicy{Type: "CUSTOMIZED"}
}

// Exponential returns the policy's parameters, if it is of that type.
func (p *RetryPolicy) Exponential() (initial, longest time.Duration, multiplier float64, ok bool) {
	if p == nil || p.Type != "EXPONENTIAL" {
		return 0, 0, 0, false
	}
	g := cmp.Or(p.Growing, &GrowingDelays{})
	return cmp.Or(milliseconds(g.Initial), 5*time.Second), cmp.Or(milliseconds(g.Max), 2*time.Hour), float64(cmp.Or(g.Multiplier, 2)), true
}

// Delays returns any policy as a list, of which the last delay repeats.
func (p *RetryPolicy) Delays() (delays []time.Duration) {
	if delay, longest, multiplier, ok := p.Exponential(); ok {
		for ; delay < longest && len(delays) < maxRetryDelays-1; delay = time.Duration(math.Min(float64(delay)*multiplier, float64(longest))) {
			delays = append(delays, delay)
		}
		return append(delays, min(delay, longest))
	}
	if p == nil || p.List == nil || len(p.List.Next) == 0 {
		return DefaultDelayLevels()
	}
	for _, ms := range p.List.Next {
		delays = append(delays, milliseconds(ms))
	}
	return delays
}

// Check refuses a policy that consumers could not follow.
func (p *RetryPolicy) Check() error {
	if p == nil {
		return nil
	}
	list, growing := cmp.Or(p.List, &RetryList{}).Next, cmp.Or(p.Growing, &GrowingDelays{})
	outOfRange := func(ms int64) bool { return ms < 0 || ms > MaxInvisibleTime.Milliseconds() }
	switch {
	case p.Type != "" && p.Type != "CUSTOMIZED" && p.Type != "EXPONENTIAL":
		return Errorf(Invalid, "groupRetryPolicy has type %.40q, which is not CUSTOMIZED or EXPONENTIAL", p.Type)
	case len(list) > maxRetryDelays:
		return Errorf(Invalid, "groupRetryPolicy has %d delays, and the limit is %d", len(list), maxRetryDelays)
	case slices.ContainsFunc(list, outOfRange) || outOfRange(growing.Initial) || outOfRange(growing.Max) || growing.Multiplier < 0:
		return Errorf(Invalid, "groupRetryPolicy needs delays from 0 to %v, and a multiplier that is not negative", MaxInvisibleTime)
	}
	return nil
}

// DefaultDelayLevels returns RocketMQ's usual delays.
func DefaultDelayLevels() []time.Duration {
	const s, m, h = time.Second, time.Minute, time.Hour
	return []time.Duration{s, 5 * s, 10 * s, 30 * s, m, 2 * m, 3 * m, 4 * m, 5 * m, 6 * m, 7 * m, 8 * m, 9 * m, 10 * m, 20 * m, 30 * m, h, 2 * h}
}

func milliseconds(ms int64) time.Duration { return time.Duration(ms) * time.Millisecond }
