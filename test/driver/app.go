package driver

import "testing"

// AppConfig is what an App uses beyond plain messages.
type AppConfig struct {
	Namespace string `json:"namespace"`
	// TraceTopic, if set, turns tracing on.
	TraceTopic    string `json:"traceTopic"`
	Transactional bool   `json:"transactional"`
	// SQL, if set, replaces Tags, also for a Go Reader.
	SQL       string `json:"sql"`
	Orderly   bool   `json:"orderly"`
	Broadcast bool   `json:"broadcast"`
	// MaxRetries, if not zero, replaces the library's limit.
	MaxRetries int32 `json:"maxRetries"`
	// Pop leaves the division of queues to the broker, which can then choose POP. Java 5 only.
	Pop bool `json:"pop"`
}

// Properties by which a message tells an App what to do with it.
const (
	// Failures is how many deliveries the consumer fails before it accepts one.
	Failures = "userFailures"
	// Pause is how many milliseconds the consumer holds each delivery before it fails or accepts it.
	Pause = "userPauseMillis"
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
	_, err := d.tryOpen(t, "app", config, nil)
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
func (a *App) ByKey(topic, key string) ([]Delivery, error) { return a.lookUp("byKey", topic, key) }

// ByUniqueKey returns the message that has the ID that its producer gave it. Java only.
func (a *App) ByUniqueKey(topic, key string) ([]Delivery, error) {
	return a.lookUp("byUniqueKey", topic, key)
}

// ByOffsetID returns the message that has an offset message ID. The library dials the address in the ID. Java only.
func (a *App) ByOffsetID(topic, id string) ([]Delivery, error) {
	return a.lookUp("byOffsetId", topic, id)
}

func (a *App) lookUp(op, topic, key string) ([]Delivery, error) {
	reply, err := a.call(Request{Op: op, Messages: []Message{{Topic: topic, Keys: key}}})
	return reply.Deliveries, err
}
