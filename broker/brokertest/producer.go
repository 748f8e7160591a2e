package brokertest

import (
	"net/netip"
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/groups"
	"github.com/keelmq/keelmq/broker/producing"
	"github.com/keelmq/keelmq/internal/admission"
	"github.com/keelmq/keelmq/message"
)

// Producer is a client that sends, and that records what the broker asks of it.
type Producer struct {
	Conn *groups.Conn
	// Checks gets the position of each transaction that it is asked about, and Replies each reply's body.
	Checks  chan int64
	Replies chan string

	broker *Broker
	who    access.Principal
}

// ProducerGroup is the group of every Producer.
const ProducerGroup = "producers"

// Producer connects a producer.
func (b *Broker) Producer(who access.Principal) *Producer {
	p := &Producer{broker: b, who: who, Checks: make(chan int64, 100), Replies: make(chan string, 100)}
	p.Conn = b.Groups.Connect(connections.Add(1), p, admission.NewBudget(1<<20).Allowance(0))
	return p
}

// Message returns a send to queue 0. Its properties are names and values in turn.
func Message(topic, body string, properties ...string) *producing.Send {
	send := &producing.Send{Group: ProducerGroup, RetryLimit: -1, Record: message.Record{Topic: topic, Body: []byte(body)}}
	for pair := range slices.Chunk(properties, 2) {
		send.Record.Properties = send.Record.Properties.With(pair[0], pair[1])
	}
	return send
}

// Half returns the send of a transaction's half message.
func Half(topic, body string) *producing.Send {
	return Message(topic, body, message.PropertyTransaction, "true", message.PropertyProducerGroup, ProducerGroup)
}

type sender struct {
	producing.InFlight
	receipt producing.Receipt
	done    func(error)
}

func (s *sender) Sent(receipt producing.Receipt, err error) {
	s.receipt = receipt
	s.receipt.Results = slices.Clone(receipt.Results)
	s.done(err)
}

// Send waits for a send's outcome.
func (p *Producer) Send(send *producing.Send) (producing.Receipt, error) {
	var s sender
	err := Await(func(done func(error)) error {
		s.done = done
		return p.broker.Producing.Send(p.who, p.Conn, send, &s)
	})
	return s.receipt, err
}

// Store requires a send to succeed, and returns the position of its first message.
func (p *Producer) Store(send *producing.Send) int64 {
	p.broker.t.Helper()
	receipt, err := p.Send(send)
	require.NoError(p.broker.t, err)
	return receipt.Results[0].Position
}

// Await returns the outcome of a call that either fails at once or calls done later.
func Await(call func(done func(error)) error) error {
	outcome := make(chan error, 1)
	if err := call(func(err error) { outcome <- err }); err != nil {
		return err
	}
	return <-outcome
}

// Addr implements groups.Client.
func (p *Producer) Addr() netip.AddrPort {
	return netip.AddrPortFrom(netip.IPv6Loopback(), uint16(p.Conn.ID))
}

// Principal implements groups.Client.
func (p *Producer) Principal() access.Principal { return p.who }

// NotifyRebalance implements groups.Client. A producer is in no consumer group.
func (p *Producer) NotifyRebalance(string) {}

// Close implements groups.Client. There is no socket to close.
func (p *Producer) Close() {}

// CheckTransaction implements transactions.Producer.
func (p *Producer) CheckTransaction(_ *message.Record, position int64) error {
	select {
	case p.Checks <- position:
	default:
	}
	return nil
}

// PushReply implements producing.Requester.
func (p *Producer) PushReply(_ string, reply *message.Record) error {
	p.Replies <- string(reply.Body)
	return nil
}
