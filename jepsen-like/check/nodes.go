package check

import (
	"bytes"
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/keelmq/keelmq/jepsen-like/history"
)

// replicas: each folder, read on its own, holds the same state and messages, and all of the final read.
func (c *checker) replicas() {
	var first *history.Replica
	for i := range c.Replicas {
		r := &c.Replicas[i]
		if r.Error != "" {
			c.reportAt(0, Diverged, "the folder of %s cannot be read: %s", r.Node, r.Error)
			continue
		}
		if first == nil {
			first = r
			c.holdsFinalRead(r)
		}
		if r.Applied != first.Applied || r.Digest != first.Digest {
			c.reportAt(0, Diverged, "%s has state %s at entry %d, and %s has %s at entry %d",
				first.Node, first.Digest, first.Applied, r.Node, r.Digest, r.Applied)
		}
		if !maps.EqualFunc(first.Queues, r.Queues, slices.Equal) {
			c.reportAt(0, Diverged, "%s and %s hold different messages", first.Node, r.Node)
		}
	}
}

// holdsFinalRead allows for retention and timers that went on after that read. What is at each offset was
// compared when the sightings were gathered.
func (c *checker) holdsFinalRead(r *history.Replica) {
	for q, s := range c.spans {
		from, to := s.max, s.max
		if held := r.Queues[q]; len(held) > 0 {
			from, to = held[0].Offset, held[0].Offset+int64(len(held))
		}
		if to < s.max || from > s.min && !c.Expires() {
			c.reportAt(0, Diverged, "%s holds offsets %d to %d of %s/%d, and the final read %d to %d", r.Node, from, to, q.Topic, q.Queue, s.min, s.max)
		}
	}
}

// nodes: one leader in a term, progress in time, no exit without cause, and no senseless reply.
func (c *checker) nodes() {
	led := map[uint64]string{}
	for _, l := range c.Leaders {
		if other, ok := led[l.Term]; ok && other != l.Node {
			c.reportAt(l.At, TwoLeaders, "%s and %s both led in term %d", other, l.Node, l.Term)
		}
		led[l.Term] = l.Node
	}
	for _, w := range c.Waits {
		if !w.Met {
			c.reportAt(w.Start, Stalled, "waited %v in vain for %s", (w.End - w.Start).Round(time.Second), w.For)
		}
	}
	for _, e := range c.Exits {
		if !e.Excused {
			c.reportAt(e.At, Crash, "%s stopped: %s", e.Node, e.Cause)
		}
	}
	for i := range c.Ops {
		if op := &c.Ops[i]; op.BadReply {
			c.report(BadReply, evidence{op}, "%s: %s", op.Kind, op.Error)
		}
	}
}

// alarm matches what the Go runtime prints for a panic, a fatal error or a data race, and the lines after it.
var alarm = regexp.MustCompile(`(?m)^(?:panic: |fatal error: |WARNING: DATA RACE|.*http: panic serving).*(?:\n.*){0,24}`)

// rolledBack is what a node logs when it finds that its folder is an older copy.
const rolledBack = "has gone back in time"

// Log returns the panics, data races and false alarms in a node's log.
func Log(h *history.History, node string, log []byte) (anomalies []Anomaly) {
	if !slices.Contains(h.RolledBack, node) && bytes.Contains(log, []byte(rolledBack)) {
		anomalies = append(anomalies, Anomaly{Kind: FalseAlarm, Message: node + " logged that its folder " + rolledBack})
	}
	for _, excerpt := range alarm.FindAll(log, 5) {
		anomalies = append(anomalies, Anomaly{Kind: Crash, Message: node + " logged:\n" + string(excerpt)})
	}
	return anomalies
}
