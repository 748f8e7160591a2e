package driver

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// Producer is a library's ordinary producer.
type Producer struct{ client }

// Producer starts a producer.
func (d *Driver) Producer(t testing.TB, config Config) *Producer {
	t.Helper()
	return &Producer{d.open(t, "producer", config, nil)}
}

// Try sends one message, or several as a Batch, and returns the outcome that the application would see.
// A OneWay send has no receipt.
func (p *Producer) Try(mode SendMode, messages ...Message) (Receipt, error) {
	reply, err := p.call(Request{Op: "send", Mode: mode, Messages: messages})
	return reply.Receipt, err
}

// Send is Try for a send that must succeed.
func (p *Producer) Send(t testing.TB, mode SendMode, messages ...Message) Receipt {
	t.Helper()
	receipt, err := p.Try(mode, messages...)
	require.NoError(t, err)
	return receipt
}

// SendTo sends synchronously to a chosen queue.
func (p *Producer) SendTo(t testing.TB, queue Queue, message Message) Receipt {
	t.Helper()
	return p.must(t, Request{Op: "send", Mode: Sync, Queue: queue, Messages: []Message{message}}).Receipt
}
