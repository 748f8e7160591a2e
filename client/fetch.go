package client

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"time"
	"unsafe"

	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

const (
	pullMessages = 1024
	// A pull asks for its queue's share of the prefetch, within these.
	minPullBytes, maxPullBytes = 16 << 10, 1 << 20
	// pullHold is how long a broker may keep a pull that has nothing to return.
	pullHold = 15 * time.Second
	// pullTimeout allows for RocketMQ, which looks at held pulls every 5 s.
	pullTimeout = pullHold + 10*time.Second
)

// fetch fills the window for as long as the queue is wanted.
func (q *claim) fetch() {
	c := q.consumer
	setbacks := setbacks{consumer: c, source: q}
	for q.wanted.Err() == nil {
		ctx, cancel := context.WithCancel(q.wanted)
		c.mu.Lock()
		room, offset, size, epoch := q.hasRoom(), q.fetchAt, min(max(q.share(), minPullBytes), maxPullBytes), q.epoch
		life := q.life
		q.interrupt = cancel
		c.mu.Unlock()
		var err error
		if room {
			err = q.pull(ctx, offset, life, size, epoch)
		} else {
			select {
			case <-q.room:
			case <-ctx.Done():
			}
		}
		interrupted := ctx.Err() != nil
		cancel()
		if err == nil || interrupted {
			setbacks.count = 0
		} else {
			setbacks.pause(q.wanted, err)
		}
	}
}

// setbacks is the failures in a row of a loop that reads from a broker.
type setbacks struct {
	consumer *Consumer
	source   fmt.Stringer
	count    int
	since    time.Time
}

// pause follows a failure. It reports one that the application should know of, and waits for the next try.
func (s *setbacks) pause(ctx context.Context, err error) {
	c := s.consumer
	if s.count++; s.count == 1 {
		s.since = time.Now()
	}
	refusal, refused := errors.AsType[*BrokerError](err)
	refused = refused && refusal.Code != int(remoting.SystemError) && !notNow(remoting.Code(refusal.Code))
	switch {
	case refused || errors.Is(err, message.ErrMalformed):
		c.report(err, "read %v", s.source)
		c.balancer.due.raise()
		sleep(ctx, failurePause)
	case errors.Is(err, ErrUnavailable):
		c.report(err, "read %v", s.source)
		s.count = 0
	case time.Since(s.since) > c.client.timeout:
		c.report(fmt.Errorf("%w: %w", ErrUnavailable, err), "read %v", s.source)
		s.count = 0
	default:
		sleep(ctx, backoff(s.count-1))
	}
}

func (q *claim) pull(ctx context.Context, offset int64, life string, size, epoch int) error {
	c, s := q.consumer, q.subscription
	l := c.session.link(q.queue.BrokerName)
	if err := l.reach(ctx); err != nil {
		return err
	}
	header := remoting.PullHeader{
		Group: c.group, Topic: q.queue.Topic, Queue: q.queue.QueueID, Offset: offset, Life: lifeOrAny(life),
		MaxCount: pullMessages, MaxBytes: int32(size), SysFlag: remoting.PullSubscription, Hold: pullHold, Subscription: s.Subscription,
	}
	if !c.untilEnd {
		header.SysFlag |= remoting.PullMayHold
	}
	reply, _, err := l.try(ctx, remoting.NewCommand(remoting.PullMessage, header.Fields()...), pullTimeout)
	if err != nil {
		return err
	}
	switch reply.Code {
	case remoting.Success, remoting.PullNotFound, remoting.PullRetryImmediately, remoting.PullOffsetMoved:
	default:
		return replyError(reply)
	}
	page, malformed := remoting.DecodePullReply(reply)
	next, first := page.Next, page.Min
	fetched, err := decodeRecords(reply.Body, q.queue.BrokerName, s.matches)
	if err = errors.Join(err, malformed); err != nil {
		return err
	}
	expired := offset < first && next == first
	if expired && offset > 0 {
		c.report(fmt.Errorf("offsets %d to %d expired before they were read", offset, first-1), "read %v", q)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if epoch != q.epoch {
		return nil
	}
	switch {
	case reply.Code == remoting.PullOffsetMoved && !expired: // the group was reset, or the queue has a new life
		q.reset(next)
	case reply.Code == remoting.PullNotFound && c.untilEnd: // the queue may have been emptied
		q.endAt = next
		q.append(nil, next)
	default:
		q.append(fetched, next)
	}
	if page.Life != "" && page.Life != q.life {
		q.life = strings.Clone(page.Life)
	}
	return nil
}

func decodeRecords(body []byte, broker string, wanted func(tag string) bool) ([]Delivery, error) {
	count := 0
	for rest := body; len(rest) >= 4 && count < pullMessages; count++ {
		rest = rest[min(int(binary.BigEndian.Uint32(rest)), len(rest)):]
	}
	fetched := make([]Delivery, 0, count)
	for len(body) > 0 {
		var record message.Record
		rest, err := record.Decode(body)
		if err != nil {
			return nil, err
		}
		fetched = append(fetched, Delivery{})
		d := &fetched[len(fetched)-1]
		d.fill(&record, broker)
		d.size, body = len(body)-len(rest)+int(unsafe.Sizeof(*d)), rest
		if !wanted(d.Tag) {
			fetched = fetched[:len(fetched)-1]
		}
	}
	return fetched, nil
}
