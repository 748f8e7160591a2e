package check

import (
	"testing"
	"time"

	"github.com/keelmq/keelmq/jepsen-like/history"
	"github.com/keelmq/keelmq/message"
)

// receive has its number in the script as its receipt. Operations begin two seconds apart.
func (s *script) receive(invisible time.Duration, offset int64, ids string) *history.Op {
	op := s.add(history.Op{Kind: history.Receive, Outcome: ok, Key: "g", Value: int64(len(s.Ops)), Messages: at(offset, ids)})
	op.Due = op.Start + invisible
	return op
}

func (s *script) hide(outcome history.Outcome, receive *history.Op, invisible time.Duration) {
	op := s.add(history.Op{Kind: history.Hide, Outcome: outcome, Key: "g", Value: receive.Value, Messages: receive.Messages})
	op.Due = op.Start + invisible
}

func (s *script) ack(outcome history.Outcome, offset int64, id string) *history.Op {
	return s.add(history.Op{Kind: history.Acknowledge, Outcome: outcome, Key: "g", Messages: at(offset, id)})
}

func (s *script) deadLetters(minimum int64, ids string) {
	s.final(minimum, ids).Topic = message.DeadLetterPrefix + "g"
}

// expire has retention take the first message.
func (s *script) expire(rest string) {
	s.Retention = time.Millisecond
	s.final(1, rest)
}

func TestEachAnomalyOfPopIsCaughtAndItsInnocentTwinIsNot(t *testing.T) {
	const brief, long = time.Second, time.Minute
	for _, c := range []struct {
		name  string
		write func(s *script) // after a has been sent
		want  string
	}{
		{"acknowledged", func(s *script) { s.receive(long, 0, "a"); s.ack(ok, 0, "a"); s.final(0, "a") }, ""},
		{"another message at the offset", func(s *script) { s.receive(long, 0, "x") }, "conflict phantom"},
		{"never delivered", func(s *script) { s.final(0, "a") }, "undelivered"},
		{"never came back", func(s *script) { s.receive(brief, 0, "a"); s.ack(failed, 0, "a"); s.final(0, "a") }, "abandoned"},
		{"another group acknowledged", func(s *script) { s.receive(brief, 0, "a"); s.ack(ok, 0, "a").Key = "h"; s.final(0, "a") }, "abandoned"},
		{"dead letter", func(s *script) { s.receive(brief, 0, "a"); s.final(0, "a"); s.deadLetters(0, "a") }, ""},
		{"dead letter twice", func(s *script) { s.final(0, "a"); s.deadLetters(0, "a a") }, "duplicate"},
		{"dead letter from nowhere", func(s *script) { s.final(0, "a"); s.deadLetters(0, "a x") }, "phantom"},
		{"dead letter expired unseen", func(s *script) { s.Retention = brief; s.final(0, "a"); s.deadLetters(1, "") }, ""},
		{"expired undelivered", func(s *script) { s.expire("") }, ""},
		{"expired in flight", func(s *script) { s.receive(brief, 0, "a"); s.expire("") }, "abandoned"},
		{"expired in flight on a full disk", func(s *script) {
			s.Faults = []history.Fault{{Name: "full-disk-all"}}
			s.receive(brief, 0, "a")
			s.expire("")
		}, ""},

		{"back after its acknowledgement", func(s *script) { s.receive(brief, 0, "a"); s.ack(ok, 0, "a"); s.receive(brief, 0, "a") }, "returned"},
		{"back after an unknown one", func(s *script) { s.receive(brief, 0, "a"); s.ack(unknown, 0, "a"); s.receive(brief, 0, "a") }, ""},
		{"back during one", func(s *script) {
			s.receive(brief, 0, "a")
			s.ack(ok, 0, "a")
			s.receive(brief, 0, "a").Start -= 2 * time.Second
		}, ""},

		{"two holders", func(s *script) { s.receive(long, 0, "a"); s.receive(brief, 0, "a") }, "two-holders"},
		{"two holders by wrong clocks", func(s *script) {
			s.setClocks(0, time.Hour, "n0 n1 n2")
			s.receive(long, 0, "a")
			s.receive(long, 0, "a")
		}, "two-holders"},
		{"one holder after another", func(s *script) { s.receive(brief, 0, "a"); s.receive(long, 0, "a") }, ""},
		{"the first holder's reply is slow", func(s *script) {
			s.receive(long, 0, "a")
			slow := s.receive(brief, 0, "a")
			slow.Start, slow.Due = time.Second, 2*time.Second
		}, ""},
		{"extension ignored", func(s *script) { s.hide(ok, s.receive(brief, 0, "a"), long); s.receive(brief, 0, "a") }, "two-holders"},
		{"extension unknown", func(s *script) { s.hide(unknown, s.receive(brief, 0, "a"), long); s.receive(brief, 0, "a") }, ""},
		{"given back", func(s *script) { s.hide(ok, s.receive(long, 0, "a"), 0); s.receive(brief, 0, "a") }, ""},
		{"perhaps given back", func(s *script) { s.hide(unknown, s.receive(long, 0, "a"), 0); s.receive(brief, 0, "a") }, ""},
		{"given back by an earlier holder", func(s *script) {
			first := s.receive(brief, 0, "a")
			s.receive(long, 0, "a")
			s.hide(unknown, first, 0)
			s.receive(brief, 0, "a")
		}, "two-holders"},

		{"overtaken", func(s *script) { s.send(ok, 1, "b"); s.receive(long, 1, "b"); s.receive(long, 0, "a") }, "reordered"},
		{"overtaken by another message group", func(s *script) { s.send(ok, 1, "b").Key = "k"; s.receive(long, 1, "b"); s.receive(long, 0, "a") }, ""},
		{"overtaken where no order is kept", func(s *script) {
			s.PopGroups["g"] = history.PopGroup{Topic: "t"}
			s.send(ok, 1, "b")
			s.receive(long, 1, "b")
			s.receive(long, 0, "a")
		}, ""},
		{"together, and again", func(s *script) { s.send(ok, 1, "b"); s.receive(brief, 0, "a b"); s.receive(brief, 0, "a") }, ""},
		{"together but swapped", func(s *script) {
			s.send(ok, 1, "b")
			s.receive(long, 0, "").Messages = append(at(1, "b"), at(0, "a")...)
		}, "reordered"},
		{"overtaken while held", func(s *script) {
			s.send(unknown, 1, "b")
			s.receive(long, 0, "a")
			s.receive(long, 1, "b")
			s.ack(ok, 0, "a")
			s.final(0, "a b")
		}, "reordered"},
		{"follows an unknown acknowledgement", func(s *script) {
			s.send(unknown, 1, "b")
			s.receive(long, 0, "a")
			s.ack(unknown, 0, "a")
			s.receive(long, 1, "b")
			s.ack(ok, 0, "a")
			s.final(0, "a b")
		}, ""},
		{"follows a dead letter", func(s *script) {
			s.send(unknown, 1, "b")
			s.receive(long, 1, "b")
			s.final(0, "a b")
			s.deadLetters(0, "a")
		}, ""},
		{"follows one that expired", func(s *script) { s.send(unknown, 1, "b"); s.receive(long, 1, "b"); s.expire("b") }, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			var s script
			s.Nodes, s.PopGroups = 3, map[string]history.PopGroup{"g": {Topic: "t", Orderly: true}}
			s.send(ok, 0, "a")
			c.write(&s)
			s.mustShow(t, c.want)
		})
	}
}
