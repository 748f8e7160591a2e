package check

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/jepsen-like/history"
)

const (
	ok      = history.OK
	failed  = history.Failed
	unknown = history.Unknown
)

// A script writes a history in which each operation takes a second, and ends before the next begins.
type script struct{ history.History }

func (s *script) add(op history.Op) *history.Op {
	op.Start = time.Duration(2*len(s.Ops)) * time.Second
	op.End, op.Topic = op.Start+time.Second, "t"
	s.Ops = append(s.Ops, op)
	return &s.Ops[len(s.Ops)-1]
}

// at places the messages named in ids from an offset on, 100 bytes apart.
func at(offset int64, ids string) (messages []history.Message) {
	for id := range strings.FieldsSeq(ids) {
		messages = append(messages, history.Message{ID: id, Offset: offset, Position: 100 * (offset + 1)})
		offset++
	}
	return messages
}

func (s *script) send(outcome history.Outcome, offset int64, ids string) *history.Op {
	return s.add(history.Op{Kind: history.Send, Outcome: outcome, Messages: at(offset, ids)})
}

func (s *script) pull(offset int64, ids string) *history.Op {
	next := offset + int64(len(at(offset, ids)))
	return s.add(history.Op{Kind: history.Pull, Outcome: ok, Offset: offset, Next: next, Max: next, Messages: at(offset, ids)})
}

func (s *script) final(minimum int64, ids string) *history.Op {
	op := s.pull(minimum, ids)
	op.Final, op.Min, s.Complete = true, minimum, true
	return op
}

func (s *script) on(kind history.Kind, outcome history.Outcome, id string) *history.Op {
	return s.add(history.Op{Kind: kind, Outcome: outcome, Messages: []history.Message{{ID: id}}})
}

func (s *script) value(kind history.Kind, outcome history.Outcome, value int64) *history.Op {
	return s.add(history.Op{Kind: kind, Outcome: outcome, Key: "k", Value: value})
}

func (s *script) lock(holder string, granted int64) *history.Op {
	return s.add(history.Op{Kind: history.Lock, Outcome: ok, Holder: holder, Value: granted})
}

func (s *script) produce(offset int64, id string) {
	s.add(history.Op{Kind: history.Produce, Outcome: ok, Key: "k", Value: int64(len(s.Ops)), Messages: at(offset, id)})
}

func (s *script) consume(group string, offset int64, id string) *history.Op {
	return s.add(history.Op{Kind: history.Consume, Outcome: ok, Key: group, Messages: at(offset, id)})
}

func (s *script) handle(outcome history.Outcome, id string) {
	s.FailingGroups = map[string]string{"g": "t"}
	s.on(history.Handle, outcome, id).Key = "g"
}

func (s *script) setClocks(at, offset time.Duration, nodes string) {
	for node := range strings.FieldsSeq(nodes) {
		s.Clocks = append(s.Clocks, history.ClockChange{At: at, Node: node, Offset: offset})
	}
}

// keepWhileSending has the first message outlive a short retention by a hundred sends, that far apart.
func (s *script) keepWhileSending(gap time.Duration) {
	s.Retention = time.Second
	for i := range int64(100) {
		op := s.send(ok, i, fmt.Sprint(i))
		op.Start, op.End = time.Duration(i)*gap, time.Duration(i)*gap+time.Millisecond
	}
	s.pull(0, "0")
}

func (s *script) replica(digest, ids string) {
	s.Replicas = append(s.Replicas, history.Replica{Digest: digest, Queues: map[history.QueueID][]history.Message{{Topic: "t"}: at(0, ids)}})
}

// mustShow takes the kinds of anomaly in alphabetical order.
func (s *script) mustShow(t *testing.T, want string) {
	t.Helper()
	anomalies, kinds := History(&s.History, nil), map[string]bool{}
	for _, a := range anomalies {
		kinds[string(a.Kind)] = true
	}
	require.Equal(t, want, strings.Join(slices.Sorted(maps.Keys(kinds)), " "), "%+v", anomalies)
}

func TestEachAnomalyIsCaughtAndItsInnocentTwinIsNot(t *testing.T) {
	for _, c := range []struct {
		name  string
		write func(s *script)
		want  string
	}{
		{"healthy", func(s *script) {
			s.send(ok, 0, "a b")
			s.pull(0, "a")
			s.final(0, "a b")
			s.replica("x", "a b")
			s.replica("x", "a b")
		}, ""},
		{"acknowledged and gone", func(s *script) { s.send(ok, 0, "a"); s.final(0, "") }, "lost"},
		{"unknown and gone", func(s *script) { s.send(unknown, 0, "a"); s.final(0, "") }, ""},
		{"unknown and there", func(s *script) { s.send(unknown, 0, "a"); s.final(0, "a") }, ""},
		{"delivered and gone", func(s *script) { s.send(unknown, 0, "a"); s.pull(0, "a"); s.final(0, "") }, "vanished"},
		{"reader sent back", func(s *script) { s.pull(5, "").Next = 3 }, "vanished"},
		{"nobody sent it", func(s *script) { s.pull(0, "a") }, "phantom"},
		{"wrong queue", func(s *script) { s.send(unknown, 0, "a").Queue = 1; s.pull(0, "a") }, "phantom"},
		{"failed and there", func(s *script) { s.send(failed, 0, "a"); s.pull(0, "a") }, "resurrected"},
		{"twice from one attempt", func(s *script) { s.send(failed, 0, "a"); s.send(ok, 0, "a"); s.pull(0, "a a") }, "duplicate"},
		{"twice from a retry", func(s *script) { s.send(unknown, 0, "a"); s.send(ok, 1, "a"); s.final(0, "a a") }, ""},
		{"offset reused", func(s *script) { s.send(ok, 0, "a"); s.send(ok, 0, "b"); s.final(0, "b") }, "conflict lost"},
		{"position changed", func(s *script) { s.send(ok, 0, "a").Messages[0].Position = 7; s.pull(0, "a") }, "conflict duplicate"},
		{"hole in a pull", func(s *script) { s.send(ok, 1, "a"); s.pull(0, "").Messages = at(1, "a") }, "gap"},
		{"pull skips", func(s *script) { s.pull(0, "").Next = 2 }, "gap"},
		{"later send stored first", func(s *script) { s.send(ok, 1, "a"); s.send(ok, 0, "b") }, "reordered"},
		{"overlapping sends", func(s *script) { s.send(ok, 1, "a"); s.send(ok, 0, "b").Start = 0 }, ""},
		{"batch shuffled", func(s *script) { s.send(unknown, 0, "a b"); s.pull(0, "b a") }, "reordered"},
		{"positions fall", func(s *script) { s.send(ok, 0, "a b").Messages[1].Position = 7 }, "reordered"},

		{"retention due", func(s *script) { s.RetentionSize = 800; s.send(ok, 0, "a b c"); s.final(1, "b c") }, ""},
		{"retention too soon", func(s *script) { s.RetentionSize = 1000; s.send(ok, 0, "a b c"); s.final(1, "b c") }, "over-retention"},
		{"retention off", func(s *script) { s.send(ok, 0, "a b c"); s.final(1, "b c") }, "over-retention"},
		{"old enough", func(s *script) { s.Retention = 3 * time.Second; s.send(ok, 0, "a b"); s.final(1, "b") }, ""},
		{"too young, whatever the clocks say", func(s *script) {
			s.Retention = 4 * time.Second
			s.setClocks(0, time.Hour, "n0 n1 n2")
			s.send(ok, 0, "a b")
			s.final(1, "b")
		}, "over-retention"},
		{"kept through long serving", func(s *script) { s.keepWhileSending(servingGap) }, "under-retention"},
		{"kept through long outages", func(s *script) { s.keepWhileSending(time.Second) }, ""},

		{"failed, then accepted", func(s *script) { s.send(ok, 0, "a"); s.handle(failed, "a"); s.handle(ok, "a"); s.final(0, "a") }, ""},
		{"failed, then a dead letter", func(s *script) {
			s.send(ok, 0, "a")
			s.handle(failed, "a")
			s.pull(0, "a").Topic = "%DLQ%g"
			s.final(0, "a")
			s.final(0, "a").Topic = "%DLQ%g"
		}, ""},
		{"failed, and gone", func(s *script) { s.send(ok, 0, "a"); s.handle(failed, "a"); s.final(0, "a") }, "abandoned"},
		{"never handled", func(s *script) { s.send(ok, 0, "a b"); s.handle(ok, "b"); s.final(0, "a b") }, "undelivered"},
		{"handled, though nobody sent it", func(s *script) { s.handle(ok, "a") }, "phantom"},
		{"accepted, and a dead letter", func(s *script) { s.send(ok, 0, "a"); s.handle(ok, "a"); s.pull(0, "a").Topic = "%DLQ%g" }, "phantom"},

		{"stale offset", func(s *script) {
			s.value(history.CommitOffset, ok, 1)
			s.value(history.CommitOffset, ok, 2)
			s.value(history.QueryOffset, ok, 1)
		}, "not-linearizable"},
		{"unknown commit lands late", func(s *script) {
			s.value(history.CommitOffset, unknown, 1)
			s.value(history.CommitOffset, ok, 2)
			s.value(history.QueryOffset, ok, 2)
			s.value(history.QueryOffset, ok, 1)
		}, ""},
		{"failed commit is read", func(s *script) { s.value(history.CommitOffset, failed, 1); s.value(history.QueryOffset, ok, 1) }, "not-linearizable"},
		{"deleted topic returns", func(s *script) {
			s.value(history.SetTopic, ok, 101)
			s.value(history.SetTopic, unknown, 0)
			s.value(history.GetTopic, ok, 0)
			s.value(history.GetTopic, ok, 101)
		}, "not-linearizable"},

		{"lock granted twice", func(s *script) { s.lock("a", 1); s.lock("b", 1) }, "two-holders"},
		{"lock refused, then handed on", func(s *script) {
			s.lock("a", 1)
			s.lock("b", 0)
			s.add(history.Op{Kind: history.Unlock, Outcome: unknown, Holder: "a"})
			s.lock("b", 1)
		}, ""},
		{"lock expired", func(s *script) { s.lock("a", 1); s.lock("b", 1).End = 31 * time.Second }, ""},
		{"renewal refused", func(s *script) { s.lock("a", 1); s.lock("a", 0) }, "lock-lost"},

		{"timer on time", func(s *script) { s.on(history.Schedule, ok, "a").Due = 3 * time.Second; s.final(0, "a") }, ""},
		{"timer early", func(s *script) { s.on(history.Schedule, ok, "a").Due = 4 * time.Second; s.final(0, "a") }, "early"},
		{"timer early by most clocks", func(s *script) {
			s.setClocks(0, time.Second, "n0 n1")
			s.on(history.Schedule, ok, "a").Due = 4 * time.Second
			s.final(0, "a")
		}, ""},
		{"timer early by one clock", func(s *script) {
			s.setClocks(0, time.Hour, "n0")
			s.on(history.Schedule, ok, "a").Due = 4 * time.Second
			s.final(0, "a")
		}, "early"},
		{"timer early long after the clocks are right again", func(s *script) {
			s.setClocks(-time.Minute, -time.Hour, "n0 n1 n2")
			s.setClocks(-30*time.Second, 0, "n0 n1 n2")
			s.on(history.Schedule, ok, "a").Due = 4 * time.Second
			s.final(0, "a")
		}, "early"},
		{"timer set while the clocks were ahead", func(s *script) {
			s.setClocks(0, time.Hour, "n0 n1")
			s.on(history.Schedule, ok, "a")
			s.setClocks(time.Second, 0, "n0 n1")
			s.final(0, "")
		}, ""},
		{"the same, once that time has come", func(s *script) {
			s.setClocks(0, time.Hour, "n0 n1")
			s.on(history.Schedule, ok, "a")
			s.setClocks(time.Second, 0, "n0 n1")
			s.setClocks(2*time.Second, time.Hour, "n0 n1 n2")
			s.final(0, "")
		}, "lost"},
		{"timer refused for a flood", func(s *script) { s.on(history.Schedule, failed, "a").Error = "9 are already pending" }, "starved"},
		{"timer refused for want of a leader", func(s *script) { s.on(history.Schedule, failed, "a").Error = "no leader" }, ""},
		{"timer twice", func(s *script) { s.on(history.Schedule, ok, "a"); s.final(0, "a a") }, "duplicate"},
		{"timer lost", func(s *script) { s.on(history.Schedule, ok, "a"); s.final(0, "") }, "lost"},
		{"timer expired unseen", func(s *script) { s.RetentionSize = 1; s.on(history.Schedule, ok, "a"); s.final(1, "") }, ""},
		{"more timers lost than expired", func(s *script) {
			s.RetentionSize = 1
			s.on(history.Schedule, ok, "a")
			s.on(history.Schedule, ok, "b")
			s.final(1, "")
		}, "lost"},

		{"first decision wins", func(s *script) {
			s.on(history.Prepare, ok, "a")
			s.on(history.Commit, ok, "a")
			s.on(history.Rollback, ok, "a")
			s.final(0, "a")
		}, ""},
		{"rollback undoes a commit", func(s *script) {
			s.on(history.Prepare, ok, "a")
			s.on(history.Commit, ok, "a")
			s.on(history.Rollback, ok, "a")
			s.final(0, "")
		}, "lost"},
		{"commit undoes a rollback", func(s *script) {
			s.on(history.Prepare, ok, "a")
			s.on(history.Rollback, ok, "a")
			s.on(history.Commit, ok, "a")
			s.final(0, "a")
		}, "rolled-back"},
		{"rolled back", func(s *script) { s.on(history.Prepare, ok, "a"); s.on(history.Rollback, ok, "a"); s.final(0, "") }, ""},
		{"half message visible", func(s *script) { s.on(history.Prepare, ok, "a"); s.pull(0, "a"); s.on(history.Commit, ok, "a") }, "early"},
		{"never checked back", func(s *script) { s.on(history.Prepare, ok, "a"); s.final(0, "") }, "unchecked"},

		{"key out of order", func(s *script) { s.produce(1, "a"); s.produce(0, "b") }, "reordered"},
		{"SDK retry stored twice", func(s *script) { s.produce(0, "a"); s.pull(0, "a a") }, "duplicate"},
		{"never consumed", func(s *script) { s.produce(0, "a"); s.consume(history.OrderedGroup, 0, "a"); s.final(0, "a") }, "undelivered"},
		{"consumed again after a rebalance", func(s *script) {
			s.produce(0, "a")
			s.consume(history.SharedGroup, 0, "a")
			s.consume(history.OrderedGroup, 0, "a")
			s.consume(history.OrderedGroup, 0, "a")
			s.final(0, "a")
		}, ""},
		{"ordered group skips", func(s *script) { s.produce(0, "a"); s.produce(1, "b"); s.consume(history.OrderedGroup, 1, "b") }, "reordered"},
		{"ordered group overlaps", func(s *script) {
			s.produce(0, "a")
			s.produce(1, "b")
			s.consume(history.OrderedGroup, 0, "a")
			s.consume(history.OrderedGroup, 1, "b").Start = 0
		}, "reordered"},

		{"digests differ", func(s *script) { s.replica("x", ""); s.replica("y", "") }, "diverged"},
		{"one replica is short", func(s *script) { s.send(ok, 0, "a"); s.replica("x", "a"); s.replica("x", "") }, "diverged"},
		{"all replicas are short", func(s *script) { s.send(ok, 0, "a b"); s.final(0, "a b"); s.replica("x", "a") }, "diverged"},
		{"replica unreadable", func(s *script) { s.Replicas = []history.Replica{{Error: "damaged"}} }, "diverged"},
		{"two leaders", func(s *script) { s.Leaders = []history.Leader{{Node: "n0", Term: 2}, {Node: "n1", Term: 2}} }, "two-leaders"},
		{"no progress", func(s *script) { s.Waits = []history.Wait{{Met: true}, {}} }, "stalled"},
		{"exit", func(s *script) { s.Exits = []history.Exit{{}} }, "crash"},
		{"exit on a failing disk", func(s *script) { s.Exits = []history.Exit{{Excused: true}} }, ""},
		{"senseless reply", func(s *script) { s.send(failed, 0, "a").BadReply = true }, "bad-reply"},
	} {
		t.Run(c.name, func(t *testing.T) {
			var s script
			s.Nodes, s.LockTrust = 3, 30*time.Second
			c.write(&s)
			s.mustShow(t, c.want)
		})
	}
}

func TestARunThatShowedNothingDoesNotPass(t *testing.T) {
	var s script
	s.send(unknown, 0, "a")
	anomalies := History(&s.History, []history.Kind{history.Send})
	require.Len(t, anomalies, 1)
	require.Equal(t, Inconclusive, anomalies[0].Kind)
}

func TestTheStaleReadIsNamed(t *testing.T) {
	var s script
	for value := range int64(20) {
		s.value(history.CommitOffset, ok, value)
		s.value(history.QueryOffset, ok, value)
	}
	s.Ops[21].Value = 3
	require.Same(t, &s.Ops[21], History(&s.History, nil)[0].Ops[0])
}

func TestSettledWaitsForWhatIsOwed(t *testing.T) {
	var s script
	s.on(history.Schedule, ok, "a")
	require.False(t, Settled(&s.History))
	s.pull(0, "a")
	require.True(t, Settled(&s.History))
}

func TestLog(t *testing.T) {
	for log, want := range map[string]int{
		"[INFO] no panic: all is well\n":                            0,
		"[INFO] up\npanic: index out of range\n\ngoroutine 1:\n":    1,
		"fatal error: concurrent map writes\n":                      1,
		"==================\nWARNING: DATA RACE\nWrite at 0x1 by\n": 1,
	} {
		require.Len(t, Log(&history.History{}, "n0", []byte(log)), want, log)
	}
	h, log := &history.History{RolledBack: []string{"n0"}}, []byte("[ERROR] the data folder has gone back in time\n")
	require.Empty(t, Log(h, "n0", log))
	require.Equal(t, FalseAlarm, Log(h, "n1", log)[0].Kind)
}
