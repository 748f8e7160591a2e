package compatgrpc

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/test/driver"
)

func inGroup(group string, m driver.Message) driver.Message {
	m.MessageGroup = group
	return m
}

// inOrder has two consumers share the messages of three message groups.
func inOrder(s scene) {
	p := s.publisher()
	var want, got []driver.Delivery
	for i := range 18 {
		want = append(want, s.send(p, inGroup(fmt.Sprint("order-", i%3), s.message(fmt.Sprint(i))))...)
	}
	consumers := []*driver.Simple{s.simple(filter{}), s.simple(filter{})}
	eventually(s, func() error {
		for _, c := range consumers {
			if len(got) >= len(want) {
				break
			}
			for _, d := range c.Receive(s, 4, longInvisible) {
				got = append(got, d)
				c.Ack(s, d.MessageID)
			}
		}
		return atLeast(len(want), got)
	})
	require.Equal(s, byMessageGroup(want), byMessageGroup(got))
}

func byMessageGroup(deliveries []driver.Delivery) map[string][]string {
	groups := map[string][]string{}
	for i, line := range describe(deliveries) {
		group := deliveries[i].MessageGroup
		groups[group] = append(groups[group], line)
	}
	return groups
}

// retriesInOrder has a message hold up those behind it until it succeeds or is a dead letter.
func retriesInOrder(s scene) {
	sent := s.send(s.publisher(),
		inGroup("order", s.message("fails once", driver.Failures, "1")),
		inGroup("order", s.message("always fails", driver.Failures, "99")),
		inGroup("order", s.message("last")))
	want := []string{"fails once", "fails once", "always fails", "always fails", "always fails", "last"}
	var got []string
	for _, d := range s.await(s.push(filter{}), len(want)) {
		got = append(got, string(d.Body))
	}
	require.Equal(s, want, got)
	s.deadLetter(sent[1])
}

func delayAndRecall(s scene) {
	p, c := s.publisher(), s.push(filter{})
	due := func(body string, at time.Time) driver.Delivery {
		m := s.message(body)
		m.DueMillis = at.UnixMilli()
		return s.send(p, m)[0]
	}
	// The recall must come first, also on a busy machine. Python and the proxy round down to a second.
	at := time.Now().Add(25 * time.Second).Truncate(time.Second)
	recalled := due("recalled", at)
	id, err := p.Recall(s.name, recalled.RecallHandle)
	require.NoError(s, err)
	require.Equal(s, recalled.MessageID, id)
	at = at.Add(2 * time.Second)
	kept := due("kept", at)

	s.same([]driver.Delivery{kept}, s.await(c, 1))
	// The proxy's timer works in slots of a second, and takes up each as it begins.
	require.WithinRange(s, c.Arrivals()[0].At, at.Add(-time.Second), time.Now())
	_, err = p.Recall(s.name, kept.RecallHandle)
	require.Error(s, err, "a recall after the delivery")
}

func transactions(s scene) {
	p, c := s.publisher(), s.push(filter{})
	decided := func(first, checked string) driver.Delivery {
		return s.send(p, s.message(first+", then "+checked, driver.Decision, first, driver.CheckedDecision, checked))[0]
	}
	decided("rollback", "rollback")
	committed := decided("commit", "commit")
	s.same([]driver.Delivery{committed}, s.awaitCommitted(c, 1))

	undecided := []driver.Delivery{decided("neither", "rollback"), decided("neither", "commit")}
	// A check-back has no attempt, and may be repeated.
	eventually(s, func() error {
		checked := map[string]string{}
		for _, arrival := range p.Arrivals() {
			checked[arrival.MessageID] = string(arrival.Body)
		}
		for _, d := range undecided {
			if checked[d.MessageID] != string(d.Body) {
				return fmt.Errorf("no check-back of %q among %q", d.Body, checked)
			}
		}
		return nil
	})
	s.awaitCommitted(c, 2)
	last := decided("commit", "commit")
	s.same([]driver.Delivery{committed, undecided[1], last}, s.awaitCommitted(c, 3))
}

// awaitCommitted is await, but leaves out the repeats that the server is known to make.
func (s scene) awaitCommitted(c *driver.Consumer, n int) (got []driver.Delivery) {
	s.Helper()
	eventually(s, func() error {
		if got = s.await(c, n); s.server.repeatsCommits {
			slices.SortFunc(got, func(a, b driver.Delivery) int { return strings.Compare(a.MessageID, b.MessageID) })
			got = slices.CompactFunc(got, func(a, b driver.Delivery) bool { return a.MessageID == b.MessageID })
		}
		return atLeast(n, got)
	})
	return got
}
