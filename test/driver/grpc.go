package driver

import (
	"strings"
	"testing"
	"time"
)

// A gRPC library has three kinds of client: the two here, and a Consumer of the style Push. That one fails a
// message as often as its property Failures asks. Consumers heed Tags and App.SQL.

// Publisher is a gRPC library's producer for the Config's topic. It sends a message that has the property Decision
// in a transaction. It answers a check-back with the property CheckedDecision, and reports it among its Arrivals.
type Publisher struct {
	*Consumer
	*Producer
}

// Publisher starts a Publisher.
func (d *Driver) Publisher(t testing.TB, config Config) *Publisher {
	t.Helper()
	c := d.Consumer(t, "producer", config)
	return &Publisher{c, &Producer{c.client}}
}

// Recall takes a timed message back, and returns its ID.
func (p *Publisher) Recall(topic, handle string) (string, error) {
	reply, err := p.Producer.call(Request{Op: "recall", Topic: topic, Handle: handle})
	return reply.Receipt.MessageID, err
}

// Simple is a gRPC library's simple consumer.
type Simple struct{ client }

// Simple starts a simple consumer.
func (d *Driver) Simple(t testing.TB, config Config) *Simple {
	t.Helper()
	return &Simple{d.open(t, "simple", config, nil)}
}

// Receive returns up to count messages, or none after 5 s.
func (s *Simple) Receive(t testing.TB, count int, invisible time.Duration) []Delivery {
	t.Helper()
	reply, err := s.call(Request{Op: "receive", Count: count, Millis: invisible.Milliseconds()})
	// Python's first receive can overtake its settings, which RocketMQ's proxy answers with this exception.
	if err != nil && !strings.Contains(err.Error(), `because "settings" is null`) {
		t.Fatal(err)
	}
	return reply.Deliveries
}

// Ack acknowledges the latest delivery of a message.
func (s *Simple) Ack(t testing.TB, messageID string) {
	t.Helper()
	s.must(t, Request{Op: "ack", Handle: messageID})
}

// ChangeInvisible changes how long the latest delivery of a message stays invisible.
func (s *Simple) ChangeInvisible(t testing.TB, messageID string, invisible time.Duration) {
	t.Helper()
	s.must(t, Request{Op: "changeInvisible", Handle: messageID, Millis: invisible.Milliseconds()})
}
