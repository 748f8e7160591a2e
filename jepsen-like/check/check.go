// Package check looks for anomalies in a history. It knows nothing of how the server works, only what it
// promises. To add a checker, add it to History.
package check

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/keelmq/keelmq/jepsen-like/history"
)

// Kind is a kind of anomaly.
type Kind string

// The kinds of anomaly.
const (
	Lost            Kind = "lost"             // acknowledged, and not there at the end
	Vanished        Kind = "vanished"         // delivered, and later not there
	Phantom         Kind = "phantom"          // nobody sent it
	Resurrected     Kind = "resurrected"      // there, though every attempt definitely failed
	Duplicate       Kind = "duplicate"        // more copies than attempts
	Conflict        Kind = "conflict"         // two messages at one offset
	Gap             Kind = "gap"              // offsets were skipped
	Reordered       Kind = "reordered"        // stored or consumed before an earlier one
	OverRetention   Kind = "over-retention"   // removed, though retention was not due
	UnderRetention  Kind = "under-retention"  // still there, long after retention was due
	NotLinearizable Kind = "not-linearizable" // no order of the operations explains their results
	TwoHolders      Kind = "two-holders"      // a lock or a message was granted while it was held
	LockLost        Kind = "lock-lost"        // its holder was refused a lock
	Early           Kind = "early"            // delivered before its time, or before any commit
	RolledBack      Kind = "rolled-back"      // delivered, though rolled back first
	Unchecked       Kind = "unchecked"        // an undecided transaction was never checked back
	Undelivered     Kind = "undelivered"      // stored, and never handed to the consumer group
	Abandoned       Kind = "abandoned"        // failed by a consumer, and neither retried nor a dead letter
	Returned        Kind = "returned"         // delivered after its acknowledgement
	Starved         Kind = "starved"          // refused for what another topic has pending
	Diverged        Kind = "diverged"         // replicas differ
	TwoLeaders      Kind = "two-leaders"      // in one term
	Stalled         Kind = "stalled"          // no progress in the time allowed
	Crash           Kind = "crash"            // a node stopped without cause, panicked or raced
	FalseAlarm      Kind = "false-alarm"      // a node gave up its vote for a rollback that never was
	BadReply        Kind = "bad-reply"        // a reply that the request should never get
	Inconclusive    Kind = "inconclusive"     // the history is too thin or too tangled to judge
)

// Anomaly is one broken promise.
type Anomaly struct {
	Kind    Kind
	At      time.Duration
	Message string
	// Ops is the evidence.
	Ops []*history.Op
}

type checker struct {
	*history.History
	*sightings
	anomalies []Anomaly
}

func newChecker(h *history.History) *checker {
	c := &checker{History: h}
	c.gather()
	return c
}

// History returns the anomalies in h, in order of time. Each kind of operation in proof must have succeeded.
func History(h *history.History, proof []history.Kind) []Anomaly {
	c := newChecker(h)
	for _, check := range []func(){
		c.origins, c.survival, c.gaps, c.order, c.overRetention, c.underRetention,
		c.registers, c.locks, c.schedules, c.transactions, c.keyOrder, c.orderedGroup, c.deadLetters, c.pop, c.tenants,
		c.replicas, c.nodes,
	} {
		check()
	}
	if h.Complete {
		c.arrivals()
	}
	for _, kind := range proof {
		if !slices.ContainsFunc(h.Ops, func(op history.Op) bool { return op.Kind == kind && op.Outcome == history.OK }) {
			c.reportAt(0, Inconclusive, "no %s ever succeeded", kind)
		}
	}
	slices.SortStableFunc(c.anomalies, func(a, b Anomaly) int { return cmp.Or(cmp.Compare(a.At, b.At), cmp.Compare(a.Message, b.Message)) })
	return c.anomalies
}

// Settled reports whether all that is owed for later, such as timers and check-backs, has arrived.
func Settled(h *history.History) bool {
	c := newChecker(h)
	c.anomalies = nil
	c.arrivals()
	return len(c.anomalies) == 0
}

func (c *checker) arrivals() {
	c.owed()
	c.sharedGroup()
	c.failingGroups()
	c.popOwed()
}

type evidence = []*history.Op

// report dates an anomaly by its first piece of evidence. Nil stands for a sighting in a replica's folder.
func (c *checker) report(kind Kind, ops evidence, format string, args ...any) {
	a := Anomaly{Kind: kind, Message: fmt.Sprintf(format, args...), Ops: slices.DeleteFunc(slices.Clone(ops), func(op *history.Op) bool { return op == nil })}
	if len(a.Ops) > 0 {
		a.At = a.Ops[0].End
	}
	c.anomalies = append(c.anomalies, a)
}

func (c *checker) reportAt(at time.Duration, kind Kind, format string, args ...any) {
	c.anomalies = append(c.anomalies, Anomaly{Kind: kind, At: at, Message: fmt.Sprintf(format, args...)})
}
