package compatgrpc

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/test/driver"
)

const (
	// requestTimeoutMillis replaces the libraries' 3 s, since all scenarios start at once.
	requestTimeoutMillis = 30_000
	// longInvisible outlasts any test.
	longInvisible = time.Hour
)

// scene is one scenario's use of a server through one library. Its topic and its group have the same name.
type scene struct {
	*testing.T
	server *server
	lib    *driver.Driver
	name   string
}

// filter is a subscription. Its zero value takes every message.
type filter struct{ tags, sql string }

func (s scene) config(f filter) driver.Config {
	return driver.Config{
		Endpoint: s.server.endpoint, NameServers: s.server.nameServers, Topic: s.name, Group: s.name,
		Tags: f.tags, App: driver.AppConfig{SQL: f.sql}, FromFirst: true, SendTimeoutMillis: requestTimeoutMillis,
	}
}

// starting lets a few clients start at a time. All at once would starve each other past timeouts that cannot be set.
var starting = make(chan struct{}, 6)

func inTurn[Client any](start func() Client) Client {
	starting <- struct{}{}
	defer func() { <-starting }()
	return start()
}

func (s scene) publisher() *driver.Publisher {
	return inTurn(func() *driver.Publisher { return s.lib.Publisher(s, s.config(filter{})) })
}

func (s scene) push(f filter) *driver.Consumer {
	return inTurn(func() *driver.Consumer { return s.lib.Consumer(s, driver.Push, s.config(f)) })
}

func (s scene) simple(f filter) *driver.Simple {
	return inTurn(func() *driver.Simple { return s.lib.Simple(s, s.config(f)) })
}

// message takes properties as names and values in turn.
func (s scene) message(body string, properties ...string) driver.Message {
	m := driver.Message{Topic: s.name, Body: []byte(body), Properties: map[string]string{}}
	for pair := range slices.Chunk(properties, 2) {
		m.Properties[pair[0]] = pair[1]
	}
	return m
}

// send returns the first deliveries that must follow.
func (s scene) send(p *driver.Publisher, messages ...driver.Message) (want []driver.Delivery) {
	s.Helper()
	for _, m := range messages {
		receipt := p.Send(s, driver.Sync, m)
		require.NotEmpty(s, receipt.MessageID)
		want = append(want, driver.Delivery{Message: m, Receipt: receipt, Attempt: 1})
	}
	return want
}

// await returns what has arrived, once that is at least n deliveries.
func (s scene) await(c *driver.Consumer, n int) (got []driver.Delivery) {
	s.Helper()
	eventually(s, func() error {
		got = nil
		for _, arrival := range c.Arrivals() {
			got = append(got, arrival.Delivery)
		}
		return atLeast(n, got)
	})
	return got
}

// receive is await for a simple consumer. It acknowledges nothing.
func (s scene) receive(c *driver.Simple, n int, invisible time.Duration) (got []driver.Delivery) {
	s.Helper()
	eventually(s, func() error {
		got = append(got, c.Receive(s, 16, invisible)...)
		return atLeast(n, got)
	})
	return got
}

func atLeast(n int, got []driver.Delivery) error {
	if len(got) < n {
		return fmt.Errorf("%d of %d deliveries: %q", len(got), n, describe(got))
	}
	return nil
}

// same checks that got is exactly want, in any order.
func (s scene) same(want, got []driver.Delivery) {
	s.Helper()
	require.ElementsMatch(s, describe(want), describe(got))
}

// deadLetter waits for the group's first dead letter, which must be of the given delivery.
func (s scene) deadLetter(want driver.Delivery) {
	s.Helper()
	var result driver.PullResult
	eventually(s, func() (err error) {
		if result, err = s.server.reader.Pull(driver.Queue{Topic: "%DLQ%" + s.name, Broker: brokerName}, 0, 32); err != nil {
			time.Sleep(time.Second) // the topic does not exist yet, and each try costs the JVM a stack trace
			return err
		}
		return atLeast(1, result.Deliveries)
	})
	require.Len(s, result.Deliveries, 1)
	got := fromRemoting(result.Deliveries)[0]
	require.Equal(s, want.MessageID, got.MessageID)
	require.Equal(s, want.Body, got.Body)
}

// attempt returns a later delivery of the same message.
func attempt(d driver.Delivery, n int) driver.Delivery {
	d.Attempt = n
	return d
}

// userPrefix starts the name of every property that a test sets.
const userPrefix = "user"

// describe renders all that must survive the trip, short enough for a failure message.
func describe(deliveries []driver.Delivery) (lines []string) {
	for _, d := range deliveries {
		body := string(d.Body)
		if len(body) > 100 {
			body = fmt.Sprintf("%d bytes, SHA-256 %x", len(body), sha256.Sum256(d.Body))
		}
		properties := maps.Clone(d.Properties)
		maps.DeleteFunc(properties, func(name, _ string) bool { return !strings.HasPrefix(name, userPrefix) })
		lines = append(lines, fmt.Sprintf("%s %q attempt=%d id=%s tag=%q keys=%q group=%q %q", d.Topic, body,
			d.Attempt, d.MessageID, d.Tag, slices.Sorted(strings.FieldsSeq(d.Keys)), d.MessageGroup, properties))
	}
	return lines
}
