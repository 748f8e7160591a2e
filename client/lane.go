package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// sendAttemptTimeout is long because RocketMQ stores a repeated send again. The
// link notices a dead or frozen broker much sooner.
const sendAttemptTimeout = 15 * time.Second

// lane sends one queue's batches, one at a time and in order. It has a
// goroutine only while it has work.
type lane struct {
	producer *Producer
	queue    Queue
	link     *link
	failing  atomic.Bool // messages without an order key go elsewhere

	// The producer's mutex guards these.
	waiting  []*batch
	last     *batch // the newest unfinished batch; nil if the lane is idle
	lastSize int    // messages in the last request, as a guess at the next
	made     int64  // counts the batches

	gaps gaps // only run uses it
}

// batchFor returns the batch that takes a message of this size.
func (l *lane) batchFor(size int, sysFlag int32, alone bool, now time.Time) *batch {
	p := l.producer
	if b := l.last; b != nil && !b.full && !alone && b.sysFlag == sysFlag &&
		len(*b.body)+size <= p.batchSize && len(b.items) < maxBatchMessages {
		return b
	}
	body, ok := p.bodies.Get().(*[]byte)
	if !ok {
		body = new([]byte)
	}
	count := l.lastSize
	if b := l.last; b != nil && !b.full && !alone { // it has overflowed, and so may the next
		count, *body = len(b.items), slices.Grow(*body, len(*b.body))
	} else if alone || count == 0 {
		count = 1
	}
	l.made++
	b := &batch{
		serial: l.made, queue: l.queue, sysFlag: sysFlag, full: alone, born: now, body: body, done: make(chan struct{}),
		items: make([]item, 0, count), ids: make([]byte, 0, count*idLength),
	}
	if l.last == nil {
		p.session.tasks.start(l.run)
	}
	l.waiting, l.last = append(l.waiting, b), b
	return b
}

func (l *lane) run() {
	p := l.producer
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(l.waiting) > 0 {
		b := l.waiting[0]
		l.waiting[0], l.waiting = nil, l.waiting[1:]
		b.full, l.lastSize = true, len(b.items)
		p.mu.Unlock()
		l.send(b)
		l.finish(b)
		p.mu.Lock()
	}
	l.last = nil
}

func (l *lane) send(b *batch) {
	ctx, cancel := context.WithDeadline(l.producer.session.tasks.ctx, b.deadline)
	defer cancel()
	if anyOutOfOrder := l.gaps.refuse(b.serial, b.items); len(b.items) > 1 && !anyOutOfOrder {
		reply, err := l.deliver(ctx, b, l.producer.sendRequest(remoting.SendBatchMessage, b.queue, b.sysFlag, b.born, "", *b.body))
		if !hasCode(err, remoting.MessageIllegal) || errors.Is(err, ErrOutcomeUnknown) {
			b.record(b.items, reply, err)
			l.stopKeys(b.items)
			return
		}
		// The broker's size limit may be lower than ours, or one message may be
		// at fault. Neither is a reason to fail the others.
	}
	rest := *b.body
	for i := range b.items {
		var m message.BatchItem
		rest, _ = m.Decode(rest) // add wrote it
		one := b.items[i : i+1]
		if l.gaps.refuse(b.serial, one) {
			continue
		}
		reply, err := l.deliver(ctx, b, l.producer.sendRequest(remoting.SendMessageV2, b.queue, b.sysFlag, b.born, m.Properties, m.Body))
		b.record(one, reply, err)
		l.stopKeys(one)
	}
}

func (p *Producer) sendRequest(code remoting.Code, q Queue, sysFlag int32, born time.Time, properties message.Properties, body []byte) *remoting.Command {
	header := remoting.SendHeader{
		Group: p.group, Topic: q.Topic, Template: message.TemplateTopic, TemplateQueues: autoCreatedQueues,
		Queue: q.QueueID, SysFlag: sysFlag, BornTime: born.UnixMilli(), Properties: properties, BrokerName: q.BrokerName,
	}
	if code != remoting.SendReplyMessageV2 { // replies bypass the lanes, so their sequences would not rise
		header.Producer, header.Sequence = p.id, p.sequence.Add(1)
	}
	return header.Command(code).WithBody(body)
}

// deliver repeats request until its outcome is known or nobody waits for it.
func (l *lane) deliver(ctx context.Context, b *batch, request *remoting.Command) (_ *remoting.Command, failure error) {
	maybeStored := false
	defer func() {
		l.failing.Store(false)
		if failure != nil && maybeStored {
			failure = fmt.Errorf("%w: %w", ErrOutcomeUnknown, failure)
		}
	}()
	var last error
	began := time.Now()
	for failures := 0; ctx.Err() == nil; failures++ {
		// Waiting here and not in try lets a Send that gives up meanwhile take its message back.
		if conn, _, _ := l.link.state(); conn == nil {
			l.failing.Store(true)
			if err := l.link.connected(ctx); err != nil {
				last = err
				break
			}
		}
		if int(b.abandoned.Load()) == len(b.items) {
			return nil, context.Canceled
		}
		attempt := request
		if maybeStored {
			attempt = remoting.AsRepeat(request, time.Since(began))
		}
		reply, sent, err := l.link.try(ctx, attempt, sendAttemptTimeout)
		if err != nil {
			maybeStored = maybeStored || sent
		} else {
			switch err = replyError(reply); {
			case err == nil:
				return reply, nil
			case reply.Detail() == message.Forgotten:
				return nil, err
			case reply.Code == remoting.SystemError:
				maybeStored = true
			case reply.Code == flushDiskTimeout || reply.Code == slaveNotAvailable || reply.Code == flushSlaveTimeout:
				maybeStored = true // RocketMQ has it, though not as safely as it was told to
				return nil, err
			case !notNow(reply.Code):
				return nil, err
			}
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		l.failing.Store(true)
		sleep(ctx, backoff(failures))
	}
	return nil, gaveUp(ctx, last)
}

func (l *lane) finish(b *batch) {
	p := l.producer
	*b.body = (*b.body)[:0]
	p.bodies.Put(b.body)
	p.buffer.Release(b.weight)
	b.idText = string(b.ids)
	for i, it := range b.items {
		if it.err != nil {
			p.noteFailure(b.queue.Topic, it)
		}
		if it.done != nil {
			it.done(b.result(i))
		}
	}
	close(b.done)
}

func (p *Producer) noteFailure(topic string, it item) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, refused := errors.AsType[*BrokerError](it.err); refused {
		delete(p.topics, topic) // the route may be the cause
	}
	if it.done == nil && !it.awaited {
		if p.unheard++; p.unheard == 1 {
			p.unheardErr = it.err
		}
	}
}
