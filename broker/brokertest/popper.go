package brokertest

import (
	"bytes"
	"cmp"
	"context"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/broker"
	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/popping"
	"github.com/keelmq/keelmq/internal/admission"
	"github.com/keelmq/keelmq/message"
)

// Popper stands in for a front's connection to a POP consumer of one group and topic.
type Popper struct {
	*Consumer
	// Pop is the broker's side of the connection.
	Pop *popping.Consumer
	// Request is what it asks for: by default 32 messages for an hour, with no hold.
	Request popping.Request
}

// ConnectPopper returns a new connection to the present leadership.
func (b *Broker) ConnectPopper(who access.Principal, group, topic string) *Popper {
	p := &Popper{Consumer: b.ConnectConsumer(who)}
	p.Pop = b.Popping.Consumer(p.Reader, admission.NewRequests(admission.PlanFor(b.Options().Memory)).Client(p))
	p.Request = popping.Request{Group: group, Topic: topic, Queue: popping.AllQueues, MaxCount: 32, Invisible: time.Hour}
	return p
}

// Try receives once. The deliveries have only the body, the topic and the numbers of their records.
func (p *Popper) Try(ctx context.Context, request popping.Request) (got []popping.Delivery, err error) {
	err = p.Pop.Receive(ctx, p.Who, request, func(deliveries []popping.Delivery) {
		for _, d := range deliveries {
			r := d.Record
			d.Record = message.Record{Topic: string([]byte(r.Topic)), QueueID: r.QueueID, QueueOffset: r.QueueOffset, ReconsumeTimes: r.ReconsumeTimes, Body: bytes.Clone(r.Body)}
			got = append(got, d)
		}
	})
	return got, err
}

// Receive is a Try of Request that must not fail.
func (p *Popper) Receive() []popping.Delivery {
	p.broker.t.Helper()
	got, err := p.Try(p.broker.Lead.Context(), p.Request)
	require.NoError(p.broker.t, err)
	return got
}

// Await is Receive with a hold, and must get something.
func (p *Popper) Await() []popping.Delivery {
	p.broker.t.Helper()
	request := p.Request
	request.Hold = patience
	got, err := p.Try(p.broker.Lead.Context(), request)
	require.NoError(p.broker.t, err)
	require.NotEmpty(p.broker.t, got, "nothing came")
	return got
}

// Acknowledge returns the first error among those of the deliveries.
func (p *Popper) Acknowledge(deliveries ...popping.Delivery) error {
	var handles []popping.Handle
	for _, d := range deliveries {
		handles = append(handles, d.Handle)
	}
	return Await(func(done func(error)) error {
		return p.broker.Popping.Acknowledge(p.Who, p.Request.Group, p.Request.Topic, handles, func(each []error, err error) { done(cmp.Or(err, cmp.Or(each...))) })
	})
}

// Hide changes a delivery's invisible time.
func (p *Popper) Hide(d popping.Delivery, invisible time.Duration, suspend bool) error {
	return Await(func(done func(error)) error {
		return p.broker.Popping.ChangeInvisible(p.Who, p.Request.Group, p.Request.Topic, d.Handle, invisible, suspend, done)
	})
}

// RestartWith is Restart with a change of the options.
func (b *Broker) RestartWith(change func(*broker.Options)) {
	b.t.Helper()
	change(&b.opts)
	b.Restart()
}
