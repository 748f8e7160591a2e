package client

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

const (
	// popHold is short because Close waits for it: a broker cannot be told to drop a
	// receive, and the messages of a reply that nobody reads would stay hidden.
	popHold = time.Second
	// acksPerRequest is within the broker's limit, and ackSpan keeps each set of bits small.
	acksPerRequest, ackSpan = 1024, 512
)

// popSource is one topic on one broker group: it receives its messages, and acknowledges them.
type popSource struct {
	popper       *popper
	subscription *subscription
	broker       string
	acked        signal

	// The consumer's mutex guards these.
	routed bool
	acks   []handle

	flushing sync.Mutex

	settingsMu sync.Mutex
	settings   remoting.GroupConfig
	settingsAt time.Time
}

func (s *popSource) String() string { return fmt.Sprintf("%s on %s", s.subscription.Topic, s.broker) }

func (s *popSource) receive() {
	p := s.popper
	setbacks := setbacks{consumer: p.consumer, source: s}
	// After a failure the ID stays, so that the messages of a lost reply come at once.
	for attemptID := rand.Text(); p.awaitDemand(s); {
		if err := s.pop(attemptID); err != nil {
			setbacks.pause(p.receivers.ctx, err)
		} else {
			setbacks.count, attemptID = 0, rand.Text()
		}
	}
}

func (s *popSource) pop(attemptID string) error {
	c := s.popper.consumer
	l := c.session.link(s.broker)
	if err := l.reach(s.popper.receivers.ctx); err != nil {
		return err
	}
	asked := time.Now()
	header := remoting.PopHeader{
		Group: c.group, Topic: s.subscription.Topic, Queue: AllQueues, MaxCount: int32(min(c.concurrency, pullMessages)), Invisible: c.invisible,
		Hold: popHold, BornTime: asked.UnixMilli(), FromFirst: true, Ordered: c.ordered, Subscription: s.subscription.Subscription, AttemptID: attemptID,
	}
	timeout := popHold + max(c.client.timeout, attemptTimeout)
	ctx, cancel := context.WithTimeout(c.session.tasks.ctx, timeout)
	defer cancel()
	reply, _, err := l.try(ctx, remoting.NewCommand(remoting.PopMessage, header.Fields()...), timeout)
	if err != nil || reply.Code == remoting.PollingTimeout {
		return err
	}
	if err := replyError(reply); err != nil {
		return err
	}
	popped, malformed := remoting.DecodePopReply(reply)
	received, err := decodeRecords(reply.Body, s.broker, func(string) bool { return true }) // those of other tags need an acknowledgement
	if err = errors.Join(err, malformed); err != nil {
		return err
	}
	// PopTime is BornTime plus the wait at the broker, so no wall clock matters.
	expires := asked.Add(time.Duration(popped.PopTime-header.BornTime)*time.Millisecond + popped.Invisible)
	leases := make([]*lease, len(received))
	for i := range received {
		d := &received[i]
		d.lease = &lease{
			handle: handle{queue: d.Queue.QueueID, offset: d.Offset, receipt: popped.Receipt}, source: s,
			delivery: d, size: d.size, messageGroup: d.Property(message.PropertyMessageGroup), expires: expires,
		}
		leases[i] = d.lease
	}
	s.popper.accept(leases)
	return nil
}

// acknowledge needs the consumer's mutex.
func (s *popSource) acknowledge(h handle) {
	s.acks = append(s.acks, h)
	s.acked.raise()
}

// sendAcks has one request in flight. The acknowledgements that come meanwhile form the next.
func (s *popSource) sendAcks() {
	c := s.popper.consumer
	for ctx := c.session.tasks.ctx; ; {
		select {
		case <-s.acked:
		case <-ctx.Done():
			return
		}
		if err := s.flush(ctx); err != nil {
			c.report(err, "acknowledge messages")
			sleep(ctx, failurePause)
			s.acked.raise()
		}
	}
}

// flush keeps the acknowledgements that an outage has held up, for the next call.
func (s *popSource) flush(ctx context.Context) error {
	c := s.popper.consumer
	s.flushing.Lock()
	defer s.flushing.Unlock()
	c.mu.Lock()
	acks := s.acks
	s.acks = nil
	c.mu.Unlock()
	var refusals error
	for len(acks) > 0 {
		count := min(len(acks), acksPerRequest)
		_, err := c.session.call(ctx, s.broker, remoting.NewCommand(remoting.BatchAckMessage).WithBody(remoting.Marshal(s.batch(acks[:count]))))
		switch {
		case err == nil:
		case hasCode(err, remoting.NoMessage): // the others have counted, and no repeat can help this one
			c.report(err, "acknowledge a message of %v", s)
		case errors.Is(err, ErrUnavailable) || ctx.Err() != nil:
			c.mu.Lock()
			s.acks = append(acks, s.acks...)
			c.mu.Unlock()
			return fmt.Errorf("%v: %w", s, err)
		default:
			refusals = fmt.Errorf("%v: %w", s, err)
		}
		acks = acks[count:]
	}
	return refusals
}

func (s *popSource) batch(handles []handle) remoting.BatchAck {
	var sets []remoting.QueueAcks
	for _, h := range handles {
		start := h.offset - h.offset%ackSpan
		i := slices.IndexFunc(sets, func(a remoting.QueueAcks) bool {
			return a.Queue == h.queue && a.Receipt == h.receipt && a.Start == start
		})
		if i < 0 {
			i, sets = len(sets), append(sets, remoting.QueueAcks{
				Group: s.popper.consumer.group, Topic: s.subscription.Topic, Queue: h.queue, Receipt: h.receipt, Start: start, Bits: make([]byte, ackSpan/8),
			})
		}
		sets[i].Bits[(h.offset-start)/8] |= 1 << (h.offset % 8)
	}
	return remoting.BatchAck{BrokerName: s.broker, Acks: sets}
}

// groupSettings returns the group's settings, at most a refresh interval old.
func (s *popSource) groupSettings(ctx context.Context) (remoting.GroupConfig, error) {
	c := s.popper.consumer
	s.settingsMu.Lock()
	defer s.settingsMu.Unlock()
	if time.Since(s.settingsAt) > c.client.refresh {
		settings, err := c.groupSettings(ctx, s.broker)
		if err != nil {
			return settings, err
		}
		s.settings, s.settingsAt = settings, time.Now()
	}
	return s.settings, nil
}
