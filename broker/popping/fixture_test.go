package popping_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/broker"
	"github.com/keelmq/keelmq/broker/brokertest"
	"github.com/keelmq/keelmq/broker/popping"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
)

const group, topic = "billing", "orders"

var queue = fsm.GroupQueue{Group: group, Topic: topic}

// fixture is a broker whose topic has one queue.
type fixture struct {
	*brokertest.Broker
	t *testing.T
}

func start(t *testing.T, changes ...func(*broker.Options)) *fixture {
	t.Parallel()
	f := &fixture{brokertest.Start(t, changes...), t}
	f.CreateTopic(topic, 1)
	return f
}

func (f *fixture) consumer() *brokertest.Popper { return f.ConnectPopper(f.Admin, group, topic) }

// store sends messages whose tag is their body, and whose message group is its first letter.
func (f *fixture) store(bodies ...string) {
	for _, body := range bodies {
		f.Producer(f.Admin).Store(brokertest.Message(topic, body, message.PropertyTags, body, message.PropertyMessageGroup, body[:1]))
	}
}

func (f *fixture) configure(change func(*fsm.GroupSettings)) {
	settings := f.Groups.Settings(group)
	change(&settings)
	require.NoError(f.t, f.Groups.Update(f.Admin, settings))
}

func (f *fixture) offset() int64 { return f.Replica.GroupOffset(queue).Offset }

// hold starts a receive that waits.
func (f *fixture) hold(c *brokertest.Popper) <-chan outcome {
	result, request := make(chan outcome, 1), c.Request
	request.Hold = time.Minute
	before := f.Popping.Receives(group, request.Topic)
	go func() {
		got, err := c.Try(f.t.Context(), request)
		result <- outcome{got, err}
	}()
	f.Eventually(func() bool { return f.Popping.Receives(group, request.Topic) > before || len(result) > 0 }, "the receive begins")
	return result
}

type outcome struct {
	got []popping.Delivery
	err error
}

// await returns what a held receive gets, well before its hold would end.
func (f *fixture) await(held <-chan outcome) []popping.Delivery {
	f.t.Helper()
	f.Eventually(func() bool { return len(held) > 0 }, "the held receive ends")
	result := <-held
	require.NoError(f.t, result.err)
	return result.got
}

func bodies(deliveries []popping.Delivery) (all []string) {
	for _, d := range deliveries {
		all = append(all, string(d.Record.Body))
	}
	return all
}

func requireBodies(t *testing.T, deliveries []popping.Delivery, want ...string) []popping.Delivery {
	t.Helper()
	require.Equal(t, want, bodies(deliveries))
	return deliveries
}
