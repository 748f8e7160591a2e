package client

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// autoCreatedQueues is what RocketMQ's clients ask for when a send creates a topic.
const autoCreatedQueues = 4

// topicLanes is a topic's writable queues. The producer's mutex guards it.
type topicLanes struct {
	name  string
	lanes []*lane // never empty
	turn  int
	// staleAt is when to read the route again.
	staleAt time.Time
	// lostAt is when a broker group was first missed in the route.
	lostAt map[string]time.Time
}

// pick chooses a message's queue. Without an order key it is the next one that works. If none
// does, as while the first connection is made, they still take turns.
func (t *topicLanes) pick(orderKey string) *lane {
	if orderKey != "" {
		return t.lanes[crc32.ChecksumIEEE([]byte(orderKey))%uint32(len(t.lanes))]
	}
	for range len(t.lanes) + 1 {
		t.turn = (t.turn + 1) % len(t.lanes)
		if l := t.lanes[t.turn]; !l.failing.Load() && t.lostAt[l.queue.BrokerName].IsZero() {
			break
		}
	}
	return t.lanes[t.turn]
}

func (p *Producer) topic(ctx context.Context, name string) (*topicLanes, error) {
	p.mu.Lock()
	t, closed := p.topics[name], p.closed
	p.mu.Unlock()
	if closed {
		return nil, ErrClosed
	}
	if t != nil {
		return t, nil
	}
	if err := invalidName(message.CheckTopic(name)); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, p.sendTimeout)
	defer cancel()
	queues, err := p.writableQueues(ctx, name)
	for errors.Is(err, ErrUnavailable) && ctx.Err() == nil {
		queues, err = p.writableQueues(ctx, name)
	}
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if t = p.topics[name]; t == nil {
		t = &topicLanes{name: name, turn: rand.N(len(queues)), lostAt: map[string]time.Time{}}
		p.setQueues(t, queues)
		p.topics[name] = t
	}
	return t, nil
}

// writableQueues returns a topic's queues, or those it will have once a send has created it.
func (p *Producer) writableQueues(ctx context.Context, topic string) ([]Queue, error) {
	route, err := p.client.names.route(ctx, topic)
	if errors.Is(err, ErrTopicNotFound) {
		missing := err
		if route, err = p.client.names.route(ctx, message.TemplateTopic); errors.Is(err, ErrTopicNotFound) {
			return nil, missing
		}
		for i := range route.Queues {
			route.Queues[i].WriteQueues = min(route.Queues[i].WriteQueues, autoCreatedQueues)
		}
	}
	if err != nil {
		return nil, err
	}
	queues := queuesOf(topic, route, message.PermWrite)
	if len(queues) == 0 {
		return nil, fmt.Errorf("%w: topic %s has no writable queue", ErrPermission, topic)
	}
	return queues, nil
}

func (p *Producer) setQueues(t *topicLanes, queues []Queue) {
	t.lanes, t.staleAt = t.lanes[:0], time.Now().Add(p.client.refresh)
	slices.SortFunc(queues, Queue.Compare)
	for _, queue := range queues {
		if p.lanes[queue] == nil {
			p.lanes[queue] = &lane{producer: p, queue: queue, link: p.session.link(queue.BrokerName)}
		}
		t.lanes = append(t.lanes, p.lanes[queue])
	}
}

// refreshIfOld reads the route in the background. The old one stays if that fails.
func (p *Producer) refreshIfOld(t *topicLanes, now time.Time) {
	if now.Before(t.staleAt) {
		return
	}
	t.staleAt = now.Add(p.client.timeout + p.client.refresh)
	p.session.tasks.start(func() {
		route, err := p.client.names.route(p.session.tasks.ctx, t.name)
		p.mu.Lock()
		defer p.mu.Unlock()
		t.staleAt = time.Now().Add(p.client.refresh)
		if queues := queuesOf(t.name, route, message.PermWrite); err == nil && len(queues) > 0 {
			p.setQueues(t, append(queues, p.recentlyLost(t, route)...))
		}
	})
}

// recentlyLost returns the queues of broker groups that have left the route less
// than a send timeout ago. A group drops out while it fails over, and that must
// not move order keys to other queues.
func (p *Producer) recentlyLost(t *topicLanes, route remoting.Route) (queues []Queue) {
	present := map[string]bool{}
	for _, share := range route.Queues {
		present[share.BrokerName] = true
		delete(t.lostAt, share.BrokerName)
	}
	for _, l := range t.lanes {
		broker := l.queue.BrokerName
		if present[broker] {
			continue
		}
		if t.lostAt[broker].IsZero() {
			t.lostAt[broker] = time.Now()
		}
		if time.Since(t.lostAt[broker]) < p.sendTimeout {
			queues = append(queues, l.queue)
		}
	}
	return queues
}
