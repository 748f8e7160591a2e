package compat

import (
	"fmt"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/remoting"
	"github.com/keelmq/keelmq/test/driver"
)

func failuresAreRetriedThenDead(s scene) {
	queue := s.createTopic(1)[0]
	const maxRetries = 2
	if s.lib.Flavor == driver.Cpp { // it has no limit of its own, so the group's applies
		group := remoting.DefaultGroupConfig(s.group)
		group.RetryMaxTimes = maxRetries
		require.NoError(s, s.askBroker(remoting.NewCommand(remoting.UpdateGroup).WithBody(remoting.Marshal(group))).Err())
	}
	a := s.app(driver.AppConfig{MaxRetries: maxRetries})
	poison := s.marked("poison", driver.Failures, "99")
	poison.Tag, poison.Keys = "tag", "key"
	var want []string
	for i, m := range []driver.Message{poison, s.marked("flaky", driver.Failures, "1"), s.message("", "fine")} {
		s.send(a.Producer, m)
		want = append(want, slices.Repeat([]string{string(m.Body)}, 3-i)...) // three deliveries, two and one
		if s.lib.Flavor == driver.Cpp {                                      // it would fail all that came in one pull together
			s.awaitBodies(a.Consumer, want...)
		}
	}

	attempts := map[string][]driver.Arrival{}
	for _, arrival := range s.awaitBodies(a.Consumer, want...) {
		attempts[string(arrival.Body)] = append(attempts[string(arrival.Body)], arrival)
	}
	for _, all := range attempts {
		for i, attempt := range all {
			require.Equal(s, fmt.Sprint(i), attempt.Properties[driver.Reconsumed])
			require.Equal(s, s.topic, attempt.Topic)
			if i > 0 {
				require.GreaterOrEqual(s, attempt.StoreMillis-all[i-1].StoreMillis, int64(2+i)*1000, "retry n waits for level 2+n")
			}
		}
	}

	deadLetters := "%DLQ%" + s.group
	if !slices.Contains(driver.Defaults, s.lib.Flavor) { // not all of the others have a reader
		s = s.with(driver.Go)
	}
	s.group += "_audit"
	original := s.readQueue(s.reader(""), queue)[0]
	s.topic = deadLetters
	deadQueue := awaitQueues(s, driver.Go, s.nameServers, s.topic, 1)[0] // Go's reader does not start without a route
	dead := s.readQueue(s.reader(""), deadQueue)
	require.Equal(s, []string{"poison"}, bodies(dead))
	require.Equal(s, []string{"tag", "key"}, []string{dead[0].Tag, dead[0].Keys})
	require.Subset(s, dead[0].Properties, map[string]string{
		"RETRY_TOPIC": poison.Topic, "UNIQ_KEY": attempts["poison"][0].Properties["UNIQ_KEY"],
	})
	origin := dead[0].Properties["ORIGIN_MESSAGE_ID"]
	require.Len(s, origin, len(original.OffsetID))
	require.Equal(s, onAnyNode(original.OffsetID), onAnyNode(origin))
}

// holdBack is a property that holds a message back, and for how long.
type holdBack struct {
	name, value string
	delay       time.Duration
}

// requireHeld sends a message for each property, and checks that each arrives once and at most slack early.
func (s scene) requireHeld(slack time.Duration, holds ...holdBack) {
	s.createTopic(1)
	a := s.app(driver.AppConfig{})
	// Once this has arrived, an early message would be seen as early.
	want := bodies(s.send(a.Producer, s.message("", "ready")))
	s.awaitBodies(a.Consumer, want...)

	due := map[string]time.Time{}
	for _, h := range holds {
		body := h.name + "=" + h.value
		due[body], want = time.Now().Add(h.delay).Truncate(time.Millisecond), append(want, body)
		if h.value == "" {
			h.value = fmt.Sprint(due[body].UnixMilli())
		}
		s.send(a.Producer, s.marked(body, h.name, h.value))
	}
	for _, arrival := range s.awaitBodies(a.Consumer, want...)[1:] {
		require.LessOrEqual(s, due[string(arrival.Body)].Sub(arrival.At), slack, "%s is early", arrival.Body)
	}
}

func delayLevelsHold(s scene) {
	s.requireHeld(0, holdBack{"DELAY", "0", 0}, holdBack{"DELAY", "1", time.Second}, holdBack{"DELAY", "3", 3 * time.Second},
		holdBack{"DELAY", "99", 4 * time.Second})
}

func (s scene) needTimers() {
	if stockServer() == "rocketmq4" {
		s.Skip("RocketMQ 4 has no timers")
	}
}

func timersHold(s scene) {
	s.needTimers()
	var slack time.Duration
	if onStock() {
		slack = time.Second // RocketMQ rounds a timer down to a second
	}
	s.requireHeld(slack, holdBack{"TIMER_DELAY_SEC", "3", 3 * time.Second}, holdBack{"TIMER_DELAY_MS", "2900", 2900 * time.Millisecond},
		holdBack{"TIMER_DELIVER_MS", "", 3500 * time.Millisecond}, holdBack{"TIMER_DELIVER_MS", "1", 0})

	p := s.producer()
	inDays := func(days int) error {
		_, err := p.Try(driver.Sync, s.marked("far", "TIMER_DELAY_SEC", fmt.Sprint(days*24*60*60)))
		return err
	}
	require.ErrorContains(s, inDays(367), "CODE: 13")
	if onStock() {
		require.ErrorContains(s, inDays(4), "CODE: 13", "RocketMQ allows 3 days")
	} else {
		require.NoError(s, inDays(365))
	}
}

func recalledTimerNeverFires(s scene) {
	s.needTimers()
	s.createTopic(1)
	a := s.app(driver.AppConfig{})
	a.SendAndRecall(s, s.marked("recalled", "TIMER_DELAY_SEC", "20"))
	s.send(a.Producer, s.marked("kept", "TIMER_DELAY_SEC", "22"))
	s.awaitBodies(a.Consumer, "kept")
}

func transactionsDecide(s scene) {
	s.createTopic(1)
	c := s.consumer(driver.Push, "")
	tx := s.sender(driver.AppConfig{Transactional: true})
	s.send(tx.Producer,
		s.marked("rolled back", driver.Decision, "rollback"),
		s.marked("rolled back on a check", driver.CheckedDecision, "rollback"),
		s.marked("undecided"),
		s.marked("committed on a check", driver.CheckedDecision, "commit"),
		s.marked("committed", driver.Decision, "commit"))

	// By the second check of one, a repeated commit of another would have had its chance.
	eventually(s, pollPatience, func() error {
		checked := bodies(deliveries(tx.Consumer))
		others := slices.DeleteFunc(slices.Clone(checked), func(body string) bool { return body == "undecided" })
		return unless(len(checked)-len(others) >= 2 && slices.Contains(others, "rolled back on a check") &&
			slices.Contains(others, "committed on a check"), "the producer was asked only about %q", checked)
	})
	s.send(tx.Producer, s.marked("last", driver.Decision, "commit"))
	s.awaitBodies(c, "committed", "committed on a check", "last")
}
