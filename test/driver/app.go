package driver

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// AppConfig is what an App uses beyond plain messages.
type AppConfig struct {
	Namespace string `json:"namespace"`
	// TraceTopic, if set, turns tracing on.
	TraceTopic    string `json:"traceTopic"`
	Transactional bool   `json:"transactional"`
	// SQL, if set, replaces Tags.
	SQL       string `json:"sql"`
	Orderly   bool   `json:"orderly"`
	Broadcast bool   `json:"broadcast"`
	// MaxRetries, if not zero, replaces the library's limit.
	MaxRetries int32 `json:"maxRetries"`
}

// Properties by which a message tells an App what to do with it.
const (
	// Failures is how many deliveries the consumer fails before it accepts one.
	Failures = "userFailures"
	// Decision and CheckedDecision are "commit", "rollback" or neither: what the
	// local transaction gives, and what a check-back gives.
	Decision        = "userDecision"
	CheckedDecision = "userCheckedDecision"
)

// Reconsumed is a property that an App adds to each delivery: the message's count of retries.
const Reconsumed = "reconsumed"

// App is a producer and, if its Config has a topic, a push consumer that answers requests with
// "re: " and their body. A transactional App reports check-backs as its Arrivals.
type App struct {
	*Consumer
	Producer *Producer
}

// App starts an App.
func (d *Driver) App(t testing.TB, config Config) *App {
	t.Helper()
	c := d.Consumer(t, "app", config)
	return &App{c, &Producer{c.client}}
}

// TryApp returns why an App does not start.
func (d *Driver) TryApp(t testing.TB, config Config) error {
	t.Helper()
	require.NotEmpty(t, config.NameServers)
	reply, err := d.call(Request{Op: "app", Config: config}, nil)
	if err == nil {
		client{driver: d, id: reply.ID}.must(t, Request{Op: "close"})
	}
	return err
}

// Request sends a message to a queue and returns the body of its reply.
func (a *App) Request(t testing.TB, queue Queue, message Message) string {
	t.Helper()
	return string(a.must(t, Request{Op: "request", Queue: queue, Messages: []Message{message}}).Deliveries[0].Body)
}

// SendAndRecall sends a timed message and takes it back. Java 5 only.
func (a *App) SendAndRecall(t testing.TB, message Message) {
	t.Helper()
	a.must(t, Request{Op: "recall", Messages: []Message{message}})
}

// ByKey returns the messages that have a key. Java only.
func (a *App) ByKey(topic, key string) ([]Delivery, error) {
	reply, err := a.call(Request{Op: "byKey", Messages: []Message{{Topic: topic, Keys: key}}})
	return reply.Deliveries, err
}

// ByID returns the message that has an offset message ID or a unique key. Java only.
func (a *App) ByID(topic, id string) ([]Delivery, error) {
	reply, err := a.call(Request{Op: "byId", Messages: []Message{{Topic: topic, Keys: id}}})
	return reply.Deliveries, err
}
