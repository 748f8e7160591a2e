package compatgrpc

import (
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/test/driver"
)

// varied returns messages that use every field. A remoting producer compresses the last two.
func (s scene) varied() []driver.Message {
	full := s.message("Grüße, 世界", "userColor", "grün", "userNote", "a=b, c")
	full.Tag, full.Keys = "paid", "order-7 customer-3"
	noise := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // it never fails
	return []driver.Message{
		s.message("x"), full, s.message("\x00\x01\x02\xff"),
		s.message(string(noise)), s.message(strings.Repeat("compressible ", 2000)),
	}
}

// pushed has a consumer that waits for its messages.
func pushed(s scene) {
	c := s.push(filter{})
	want := s.send(s.publisher(), s.varied()...)
	s.same(want, s.await(c, len(want)))
}

// received has a new group that finds its messages waiting.
func received(s scene) {
	want := s.send(s.publisher(), s.varied()...)
	c := s.simple(filter{})
	s.same(want, s.receive(c, len(want), longInvisible))
	for _, d := range want {
		c.Ack(s, d.MessageID)
	}
	require.Empty(s, c.Receive(s, 16, longInvisible))
}

// Both filters take the messages of filterable that come last, so whatever they let through wrongly comes earlier.
var (
	tagFilter = filter{tags: "paid || shipped"}
	sqlFilter = filter{sql: "userAmount > 100 AND TAGS <> 'created'"}
)

func (s scene) filterable() (unwanted, wanted []driver.Message) {
	tagged := func(tag, amount string) driver.Message {
		m := s.message(tag+" "+amount, "userAmount", amount)
		m.Tag = tag
		return m
	}
	return slices.Repeat([]driver.Message{tagged("created", "500"), tagged("refunded", "99"), s.message("bare")}, 2),
		slices.Repeat([]driver.Message{tagged("paid", "101"), tagged("shipped", "2000")}, queues/2)
}

func (s scene) sendFilterable() (want []driver.Delivery) {
	p := s.publisher()
	unwanted, wanted := s.filterable()
	s.send(p, unwanted...)
	return s.send(p, wanted...)
}

func byTags(s scene) {
	want := s.sendFilterable()
	s.same(want, s.await(s.push(tagFilter), len(want)))
}

func bySQL(s scene) {
	want := s.sendFilterable()
	s.same(want, s.receive(s.simple(sqlFilter), len(want), longInvisible))
}

func invisibleTime(s scene) {
	const invisible = 30 * time.Second // on a busy machine, a client can take over 10 s to answer
	p, c := s.publisher(), s.simple(filter{})
	take := func(body string) driver.Delivery {
		want := s.send(p, s.message(body))
		s.same(want, s.receive(c, 1, invisible))
		return want[0]
	}
	c.Ack(s, take("acknowledged").MessageID)
	extended := take("extended")
	c.ChangeInvisible(s, extended.MessageID, longInvisible)
	before := time.Now()
	dropped := take("dropped")

	// The other two were received earlier, so they would be back by now.
	s.same([]driver.Delivery{attempt(dropped, 2)}, s.receive(c, 1, longInvisible))
	// The proxy may be a second early.
	require.Greater(s, time.Since(before), invisible-2*time.Second)
	c.Ack(s, dropped.MessageID)

	c.ChangeInvisible(s, extended.MessageID, time.Second)
	s.same([]driver.Delivery{attempt(extended, 2)}, s.receive(c, 1, longInvisible))
	c.Ack(s, extended.MessageID)
}

func retries(s scene) {
	sent := s.send(s.publisher(), s.message("fails once", driver.Failures, "1"), s.message("always fails", driver.Failures, "99"))
	once, always := sent[0], sent[1]
	c := s.push(filter{})
	want := []driver.Delivery{once, attempt(once, 2), always, attempt(always, 2), attempt(always, maxAttempts)}
	s.await(c, len(want))
	s.deadLetter(always)
	s.same(want, s.await(c, len(want)))
}
