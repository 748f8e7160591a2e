package client

import (
	"context"
	"fmt"
	"iter"
	"net/netip"
	"strings"
	"time"

	"github.com/keelmq/keelmq/message"
)

// Delivery is a received message. It may be kept, but it shares memory with the
// others of its pull: copy the parts that you keep for long.
type Delivery struct {
	// Topic is where the message was sent, also when it comes back for a retry.
	Topic string
	Body  []byte
	// BodyErr is set if the body was marked as compressed and could not be
	// expanded. Body then holds the stored bytes.
	BodyErr  error
	ID       string
	Tag      string
	OrderKey string
	// Queue and Offset are where it was read: for a retry, the group's retry topic, unless with WithPop.
	Queue  Queue
	Offset int64
	// Retries is how often the message has failed before.
	Retries  int
	SentAt   time.Time
	StoredAt time.Time

	properties message.Properties
	sysFlag    int32
	position   int64
	storeHost  netip.AddrPort

	// The rest is the consumer's, and guarded by its mutex.
	lease    *lease // with WithPop, in place of the claim
	claim    *claim
	slot     *Delivery // the entry in the claim's window: this one, unless it is a redelivery
	epoch    int
	size     int
	settled  bool
	finished bool
}

// Property returns a property's value, or "" if it is absent.
func (d *Delivery) Property(name string) string { return d.properties.Get(name) }

// Properties yields all properties, with those that clients and brokers add.
func (d *Delivery) Properties() iter.Seq2[string, string] { return d.properties.All() }

// Keys returns the message's lookup keys.
func (d *Delivery) Keys() []string { return d.properties.Keys() }

// OffsetID returns RocketMQ's offset message ID: the place in the broker's log.
func (d *Delivery) OffsetID() string {
	return string(message.AppendMessageID(nil, d.storeHost, d.position))
}

// Ack marks the message as finished. Of Ack, Nack and Reject, only the first
// call counts.
func (d *Delivery) Ack() { d.settle(acked) }

// Nack asks for the message again later. When its retries are used up it becomes
// a dead letter. Nack may wait for the broker.
func (d *Delivery) Nack() { d.settle(nacked) }

// Reject makes the message a dead letter at once: it moves to the topic
// %DLQ%<group>. Readers and broadcast consumers have none, and drop it.
func (d *Delivery) Reject() { d.settle(rejected) }

// settle does nothing for a message that no consumer delivered.
func (d *Delivery) settle(v verdict) {
	switch {
	case d.lease != nil:
		d.lease.settle(v)
	case d.claim != nil:
		d.claim.settle(d, v)
	}
}

// held returns the context of the message's handler.
func (d *Delivery) held() context.Context {
	if d.lease != nil {
		return d.lease.held
	}
	return d.claim.held
}

func (d *Delivery) fill(r *message.Record, broker string) {
	*d = Delivery{
		Topic: r.Topic, Body: r.Body, Offset: r.QueueOffset, Retries: int(r.ReconsumeTimes),
		Queue:  Queue{Topic: r.Topic, BrokerName: broker, QueueID: r.QueueID},
		SentAt: time.UnixMilli(r.BornTime), StoredAt: time.UnixMilli(r.StoreTime),
		properties: r.Properties, sysFlag: r.SysFlag, position: r.Position, storeHost: r.StoreHost,
	}
	for name, value := range r.Properties.All() {
		switch name {
		case message.PropertyUniqueKey:
			d.ID = value
		case message.PropertyTags:
			d.Tag = value
		case propertyOrderKey, propertyGoOrderKey:
			d.OrderKey = value
		case propertyRetryTopic:
			if strings.HasPrefix(r.Topic, message.RetryTopicPrefix) {
				d.Topic = value
			}
		}
	}
	if d.ID == "" {
		d.ID = d.OffsetID()
	}
}

func (d *Delivery) expand() {
	if d.sysFlag&message.SysCompressed == 0 {
		return
	}
	d.sysFlag &^= message.SysCompressed
	if body, err := expand(d.Body, d.sysFlag); err != nil {
		d.BodyErr = fmt.Errorf("the compressed body of message %s cannot be read: %w", d.ID, err)
	} else {
		d.Body = body
	}
}
