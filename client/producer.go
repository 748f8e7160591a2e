package client

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// Producer sends messages to any topic. Share one between goroutines: messages
// sent at the same time travel in one request.
type Producer struct {
	producerConfig
	client     *Client
	session    *session
	compressor compressor
	// id and sequence let keelmq recognise a repeated request.
	id       string
	sequence atomic.Int64
	buffer   *semaphore.Weighted
	bodies   sync.Pool // of *[]byte
	checks   *semaphore.Weighted
	requests sync.Map // correlation ID to chan *Delivery
	close    func() error

	mu     sync.Mutex // also guards topics' and lanes' fields
	closed bool
	ids    idSource
	topics map[string]*topicLanes
	lanes  map[Queue]*lane
	// stopped is by topic.
	stopped map[string]*stoppedKeys
	// unheard counts the failed messages that had no callback, since the last Flush.
	unheard    int
	unheardErr error
}

// NewProducer returns a producer. ctx bounds only this call.
func (c *Client) NewProducer(ctx context.Context, options ...ProducerOption) (*Producer, error) {
	config, err := newProducerConfig(options)
	if err != nil {
		return nil, err
	}
	p := &Producer{
		producerConfig: config, client: c, session: newSession(c), id: rand.Text(),
		compressor: compressor{codec: config.codec, minSize: config.codecFrom},
		buffer:     semaphore.NewWeighted(int64(config.bufferSize)),
		checks:     semaphore.NewWeighted(maxChecks),
		topics:     map[string]*topicLanes{}, lanes: map[Queue]*lane{}, stopped: map[string]*stoppedKeys{},
	}
	p.close = sync.OnceValue(p.shutDown)
	p.session.serve = p.serve
	p.session.hello = remoting.NewCommand(remoting.Heartbeat).WithBody(remoting.Marshal(remoting.HeartbeatData{
		ClientID: p.session.id, Producers: []remoting.ProducerData{{Group: p.group}}, Consumers: []remoting.ConsumerData{},
	}))
	if err = adopt(c, c.producers, p); err == nil && p.checkBack != nil {
		err = p.offerChecks(ctx)
	}
	if err != nil {
		_ = p.Close() // nothing was sent
		return nil, err
	}
	return p, nil
}

// Send returns once the broker has stored m. It retries through failovers until
// ctx ends or the send timeout passes. After an error that does not match
// [ErrOutcomeUnknown], m is certainly not stored.
func (p *Producer) Send(ctx context.Context, m Message) (Receipt, error) {
	return p.sendWith(ctx, &m, envelope{})
}

func (p *Producer) sendWith(ctx context.Context, m *Message, e envelope) (Receipt, error) {
	e.awaited = true
	b, index, err := p.enqueue(ctx, m, e)
	if err != nil {
		return Receipt{}, err
	}
	select {
	case <-b.done:
		return b.result(index)
	case <-ctx.Done():
		b.abandoned.Add(1)
		return Receipt{}, fmt.Errorf("%w: %w", ErrOutcomeUnknown, context.Cause(ctx))
	}
}

// SendAsync queues m and returns. It blocks, until ctx ends, only while the
// buffer is full or the topic is first looked up. Unless it returns an error,
// done is called once, with what [Producer.Send] would return.
//
// The calls for one queue come in order and hold up that queue, so done must not
// block, send, flush or close.
//
// If m has an OrderKey and fails, that key's later messages fail with [ErrOutOfOrder]
// until [Producer.Resume] is called.
func (p *Producer) SendAsync(ctx context.Context, m Message, done func(Receipt, error)) error {
	_, _, err := p.enqueue(ctx, &m, envelope{done: done})
	return err
}

// SendOneWay is [Producer.SendAsync] without a callback. The message is retried
// like any other, and the next Flush or Close reports a failure.
func (p *Producer) SendOneWay(ctx context.Context, m Message) error {
	return p.SendAsync(ctx, m, nil)
}

// Flush waits until every message queued before it is stored or has failed, and
// its callback has returned. It reports the failures of one-way messages.
func (p *Producer) Flush(ctx context.Context) error {
	var last []*batch
	p.mu.Lock()
	for _, l := range p.lanes {
		if l.last != nil {
			last = append(last, l.last)
		}
	}
	p.mu.Unlock()
	for _, b := range last {
		select {
		case <-b.done:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	count, err := p.unheard, p.unheardErr
	p.unheard, p.unheardErr = 0, nil
	if err != nil {
		return fmt.Errorf("%d one-way messages failed, the first with: %w", count, err)
	}
	return nil
}

// Close refuses new messages, flushes, and disconnects. In an outage it takes up
// to the send timeout.
func (p *Producer) Close() error { return p.close() }

func (p *Producer) shutDown() error {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	err := p.Flush(context.Background())
	p.session.leave(remoting.UnregisterHeader{ProducerGroup: p.group}, p.client.idle)
	p.session.tasks.stop()
	disown(p.client, p.client.producers, p)
	return err
}

// Recall withdraws a message that was sent with Delay or DeliverAt and is not yet due.
func (p *Producer) Recall(ctx context.Context, sent Receipt) error {
	if sent.RecallHandle == "" {
		return invalid("the receipt has no recall handle: the message has no timer, or the broker cannot recall")
	}
	header := remoting.RecallHeader{Group: p.group, Topic: sent.Queue.Topic, Handle: sent.RecallHandle, BrokerName: sent.Queue.BrokerName}
	_, err := p.session.call(ctx, sent.Queue.BrokerName, remoting.NewCommand(remoting.RecallMessage, header.Fields()...))
	return err
}

// envelope is what the producer adds to a message.
type envelope struct {
	properties message.Properties
	sysFlag    int32
	done       func(Receipt, error)
	awaited    bool
}

// encode checks m, and returns the body and properties to send.
func (p *Producer) encode(m *Message, e *envelope, scratch []byte) (body, properties []byte, err error) {
	if err := m.check(); err != nil {
		return nil, nil, err
	}
	properties = append(m.appendProperties(scratch), e.properties...)
	if len(properties) > maxProperties {
		return nil, nil, invalid("the tag, keys and properties have %d bytes, and may have %d", len(properties), maxProperties)
	}
	body, sysFlag, err := p.compressor.compress(m.Body)
	if err == nil && !remoting.FitsFrame(len(body), len(properties)) {
		err = invalid("a body of %d bytes leaves no room in a frame for %d bytes of properties", len(body), len(properties))
	}
	e.sysFlag |= sysFlag
	return body, properties, err
}

// enqueue puts m into a batch, and returns its place there.
func (p *Producer) enqueue(ctx context.Context, m *Message, e envelope) (*batch, int, error) {
	var scratch [256]byte
	body, properties, err := p.encode(m, &e, scratch[:0])
	if err != nil {
		return nil, 0, err
	}
	topic, err := p.topic(ctx, m.Topic)
	if err != nil {
		return nil, 0, err
	}
	size := len(body) + len(properties) + itemOverhead
	weight := int64(min(size, p.bufferSize))
	if err := p.buffer.Acquire(ctx, weight); err != nil {
		return nil, 0, err
	}
	// Brokers refuse these in a batch.
	alone := m.delays() > 0 || e.sysFlag&message.SysPrepared != 0 || strings.HasPrefix(m.Topic, message.RetryTopicPrefix)
	now := time.Now()

	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		p.buffer.Release(weight)
		return nil, 0, ErrClosed
	}
	if m.OrderKey != "" && p.stopped[m.Topic].has(m.OrderKey) {
		p.buffer.Release(weight)
		return nil, 0, outOfOrder(m.OrderKey)
	}
	p.refreshIfOld(topic, now)
	b := topic.pick(m.OrderKey).batchFor(size, e.sysFlag, alone, now)
	b.ids = p.ids.append(b.ids, now)
	b.add(body, properties, m.OrderKey, e)
	b.weight += weight
	b.deadline = now.Add(p.sendTimeout)
	return b, len(b.items) - 1, nil
}

func (p *Producer) serve(conn *remoting.Conn, request *remoting.Command) {
	switch request.Code {
	case remoting.CheckTransaction:
		p.serveCheck(conn, request)
	case remoting.PushReplyMessage:
		p.serveReply(conn, request)
	default:
		refuse(conn, request)
	}
}
