package client

import "fmt"

// A caller that does not wait for a message may queue the next one of its order key before it
// hears of a failure. So such a failure fails those that are queued, and stops the key.

// maxStoppedKeys is how many of a topic's keys are stopped one by one. Beyond it, all are.
const maxStoppedKeys = 1 << 16

// stoppedKeys is the order keys of one topic that take no messages. Nil has none.
type stoppedKeys struct {
	keys map[string]bool
	all  bool
}

func (s *stoppedKeys) has(key string) bool { return s != nil && (s.all || s.keys[key]) }

func (s *stoppedKeys) add(key string) {
	if s.all = s.all || len(s.keys) == maxStoppedKeys; !s.all {
		s.keys[key] = true
	}
}

// Resume accepts messages with these order keys again, or with any key of the topic if none is given.
// The messages that were queued behind a failed one still fail, so send them again in their order.
// Once more than 65,536 keys of a topic have stopped, all have, and only a call without keys resumes them.
func (p *Producer) Resume(topic string, orderKeys ...string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if stopped := p.stopped[topic]; stopped != nil && len(orderKeys) > 0 {
		for _, key := range orderKeys {
			delete(stopped.keys, key)
		}
		return
	}
	delete(p.stopped, topic)
}

func outOfOrder(key string) error { return fmt.Errorf("%w: %.100q", ErrOutOfOrder, key) }

// gaps is the order keys that have failed in a lane, for as long as it has batches from before that.
type gaps struct {
	// through is, by key, the serial of the lane's newest batch at the failure. newest is the highest.
	through map[string]int64
	newest  int64
}

// refuse fails those of a batch's items that would follow a gap, and reports whether there are any.
func (g *gaps) refuse(serial int64, items []item) (refused bool) {
	if serial > g.newest {
		g.through = nil
		return false
	}
	for i, it := range items {
		if serial <= g.through[it.orderKey] {
			items[i].err, refused = outOfOrder(it.orderKey), true
		}
	}
	return refused
}

// stopKeys stops the keys of one request's items, if it failed, unless their callers waited for that.
func (l *lane) stopKeys(items []item) {
	if items[0].err == nil {
		return
	}
	p, topic := l.producer, l.queue.Topic
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, it := range items {
		if it.orderKey == "" || it.awaited {
			continue
		}
		if p.stopped[topic] == nil {
			p.stopped[topic] = &stoppedKeys{keys: map[string]bool{}}
		}
		p.stopped[topic].add(it.orderKey)
		if l.gaps.through == nil {
			l.gaps.through = map[string]int64{}
		}
		l.gaps.through[it.orderKey], l.gaps.newest = l.made, l.made
		l.last.full = true // what is sent after a Resume gets a later batch
	}
}
