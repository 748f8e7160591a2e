package bugs

import (
	"slices"
	"time"

	"github.com/keelmq/keelmq/jepsen-like/check"
)

const (
	dueByAge       = "since(log, log.Spans[0].Ended) > keep"
	dueByWallClock = "r.opts.Now().UnixMilli()-log.Spans[0].Newest > keep.Milliseconds()"
)

// Catalog returns every seeded bug. A node that stops on one of its own assertions does not count as catching
// one: it must show in what clients or replicas hold, or fail the test that it names.
func Catalog() []Bug {
	return slices.Concat([]Bug{{
		Name: "ack-before-fsync",
		Edits: []Edit{
			{"store", "func (s *Store) Sync(index uint64) error {", "func (s *Store) Sync(index uint64) error { index = 0"},
			{"store", "func (s *Store) Synced() uint64 {", "func (s *Store) Synced() uint64 { return s.Last().Index;"},
		},
		Faults: []string{"power-loss-all"},
		Shows:  []check.Kind{check.Lost},
	}, {
		Name: "ack-before-quorum",
		Edits: []Edit{{"raftlog", "r.Apply(data, 0)", `func() raft.ApplyFuture {
				index := l.group.log.Last().Index + 1
				future := r.Apply(data, 0)
				for tries := 0; tries < 100 && l.group.log.Last().Index < index; tries++ {
					time.Sleep(100 * time.Microsecond)
				}
				if results, err := l.group.replica.Commit(min(index, l.group.log.Last().Index)); err == nil && len(results) > 0 {
					l.finish(b, results, nil)
				}
				return future
			}()`}},
		Faults: []string{"isolate-leader"},
		Shows:  []check.Kind{check.Lost, check.Conflict},
	}, {
		Name: "skip-truncation",
		Edits: []Edit{
			{"fsm", "return r.log.Truncate(index)", "return nil"},
			{"fsm", "return r.log.Append(entries)", `
				for len(entries) > 0 && entries[0].Index <= r.log.Last().Index {
					entries = entries[1:]
				}
				for i := range entries {
					entries[i].Expected = 0
				}
				return r.log.Append(entries)`},
		},
		Faults: []string{"isolate-leader"},
		Shows:  []check.Kind{check.Conflict, check.Diverged},
	}, {
		Name: "offsets-outside-the-log",
		Edits: []Edit{{"fsm", "func (c Commands) CommitOffset(group, topic string, queue int32, offset int64) Commands {", `
			var LocalOffsets = make(chan map[string]int64, 1)
			func init() { LocalOffsets <- map[string]int64{} }
			func (c Commands) CommitOffset(group, topic string, queue int32, offset int64) Commands {
				local := <-LocalOffsets
				local[group+"/"+topic], offset = offset, 0
				LocalOffsets <- local`},
			{"fsm", "offset, ok = g.Offsets[topic][queue]", `
				local := <-LocalOffsets
				offset, ok = local[g.Config.Name+"/"+topic]
				LocalOffsets <- local`},
		},
		Faults:    []string{"transfer"},
		Workloads: []string{"offsets"},
		Shows:     []check.Kind{check.NotLinearizable},
	}, {
		Name:   "wiped-node-votes",
		Edits:  []Edit{{"raftlog", `name + "#" + randomName()`, `name + "#always"`}},
		Faults: []string{"wipe-witness"},
		Shows:  []check.Kind{check.Lost},
	}, {
		Name:   "rolled-back-node-votes",
		Edits:  []Edit{{"raftlog", "if !seen.isAheadOf(p.term, log)", "if true"}},
		Faults: []string{"rollback-witness"},
		Shows:  []check.Kind{check.Lost},
	}, {
		Name:      "timers-fire-early",
		Edits:     []Edit{{"broker/timers", "return at <= now", "return at <= now+200"}, {"broker/timers", "if next > now {", "if next > now+200 {"}},
		Workloads: []string{"timers"},
		Shows:     []check.Kind{check.Early},
	}, {
		Name:      "timers-by-the-leaders-clock",
		Edits:     []Edit{{"raftlog", "Now() time.Time { return g.clock.now() }", "Now() time.Time { return g.clock.own() }"}},
		Faults:    []string{"clock-takes-lead"},
		Workloads: []string{"timers"},
		Shows:     []check.Kind{check.Early},
	}, {
		Name:   "retention-by-the-wall-clock",
		Edits:  retentionDueBy(dueByWallClock),
		Faults: []string{"clock-reboot-all"},
		Shows:  []check.Kind{check.OverRetention},
	}, {
		Name:      "retention-waits-for-the-wall-clock",
		Edits:     retentionDueBy(dueByAge + " && " + dueByWallClock),
		Faults:    []string{"clocks-behind"},
		Retention: time.Second,
		Shows:     []check.Kind{check.UnderRetention},
	}, {
		Name:      "rollback-is-forgotten",
		Edits:     []Edit{{"fsm", "doneIf(a.Pending.remove(h))", "Done"}},
		Workloads: []string{"transactions"},
		Shows:     []check.Kind{check.RolledBack},
	}, {
		Name:      "retries-are-stored-again",
		Edits:     []Edit{{"fsm", "known && earlier.Sequence >= s.number", "false"}},
		Faults:    []string{"delay-all", "crash-clients", "kill-leader"},
		Workloads: []string{"sdk"},
		Shows:     []check.Kind{check.Duplicate},
	}, {
		Name:      "one-topic-takes-all",
		Edits:     []Edit{{"fsm", "MayGrow(owner.Memory, pool.Memory, limit)", "MayGrow(0, pool.Memory, limit)"}},
		Workloads: []string{"transaction-flood", "timers"},
		Shows:     []check.Kind{check.Starved},
	}, {
		Name:      "locks-expire-early",
		Edits:     []Edit{{"fsm", "holder.Renewed > c.Expired", "holder.Renewed+50 > a.Index"}},
		Workloads: []string{"locks"},
		Shows:     []check.Kind{check.TwoHolders},
	}}, pipelining(), pop())
}

// retentionDueBy hands retention the wall clock, and replaces its test of a segment's age.
func retentionDueBy(test string) []Edit {
	return []Edit{
		{"broker/retention", "type Options struct {", "type Options struct {\nNow func() time.Time"},
		{"broker", "retention.Options{", "retention.Options{Now: b.group.Now, "},
		{"broker/retention", dueByAge, test},
	}
}
