package broker

import (
	"sync"
	"time"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/remoting"
)

const (
	// maxPlaces bounds the offsets, the locks and the topics of all groups together.
	maxPlaces = 4_000_000
	// maxMemberBytes bounds what the live consumers of all groups have announced.
	maxMemberBytes = 128 << 20
	// recountShare keeps a full quota from spending more than one part in so many on counting.
	recountShare = 20
)

// quota bounds a part of the replicated state that is costly to measure. The leader
// adds up what it lets in, and counts only when that sum reaches the limit.
type quota struct {
	limit int
	count func(*fsm.State) int
	full  error

	mu             sync.Mutex
	counted, taken int
	trusted        time.Time // until when counted may be the reason for a refusal
}

// quotas is those of one leadership.
type quotas struct{ places, members quota }

func newQuotas() *quotas {
	return &quotas{
		places: quota{limit: maxPlaces, count: countPlaces, full: remoting.Errorf(remoting.NoPermission,
			"the consumer groups are at their limit of %d offsets, locks and subscribed topics: delete groups that are not used", maxPlaces)},
		members: quota{limit: maxMemberBytes, count: countMemberBytes, full: remoting.Errorf(remoting.NoPermission,
			"the live consumers and their subscriptions are at their limit of %d MiB", maxMemberBytes>>20)},
	}
}

// take lets in n more, or says that there is no room.
func (l *leader) take(q *quota, n int) error {
	return q.take(n, func(settle bool) (counted int, err error) {
		if settle {
			err = l.lead.Barrier()
		}
		l.replica.View(func(s *fsm.State) { counted = q.count(s) })
		return counted, err
	})
}

// take's recount is told whether to wait until all that was let in has been applied.
func (q *quota) take(n int, recount func(settle bool) (int, error)) error {
	if n <= 0 {
		return nil
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.trusted.IsZero() || q.counted+q.taken+n > q.limit && (q.taken > 0 || time.Now().After(q.trusted)) {
		start := time.Now()
		counted, err := recount(q.taken > 0)
		if err != nil {
			return err
		}
		q.counted, q.taken, q.trusted = counted, 0, start.Add(recountShare*time.Since(start))
	}
	if q.counted+q.taken+n > q.limit {
		return q.full
	}
	q.taken += n
	return nil
}

func countPlaces(s *fsm.State) (n int) {
	for _, g := range s.Groups {
		n += len(g.Since)
		for _, offsets := range g.Offsets {
			n += len(offsets)
		}
		for _, locks := range g.Locks {
			n += len(locks)
		}
	}
	return n
}

func countMemberBytes(s *fsm.State) (n int) {
	for _, g := range s.Groups {
		for _, member := range g.Members {
			n += memberBytes(member)
		}
	}
	return n
}

// memberBytes estimates the memory of a member, which may be nil.
func memberBytes(m *fsm.Member) int {
	if m == nil {
		return 0
	}
	return len(m.Client.ClientID) + consumerBytes(&m.Consumer)
}

func consumerBytes(c *remoting.ConsumerData) int {
	n := 256 + len(c.Group) + len(c.ConsumeType) + len(c.MessageModel) + len(c.ConsumeFrom)
	for _, sub := range c.Subscriptions {
		n += 64 + len(sub.Topic) + len(sub.Expression) + len(sub.Type)
	}
	return n
}

// roomForMember refuses a consumer that would take the group past a quota. One that
// asks for no more than it has is never refused.
func (l *leader) roomForMember(m *fsm.Member) error {
	bytes, places := memberBytes(m), 0
	for _, sub := range m.Consumer.Subscriptions {
		if len(sub.Topic) > maxForeignName {
			return remoting.CheckTopic(sub.Topic)
		}
	}
	l.replica.View(func(s *fsm.State) {
		g := s.Groups[m.Consumer.Group]
		if g != nil {
			bytes -= memberBytes(g.Members[m.Client.ClientID])
		}
		for _, sub := range m.Consumer.Subscriptions {
			if g == nil || g.Since[sub.Topic] == 0 {
				places++
			}
		}
	})
	if err := l.take(&l.quotas.members, bytes); err != nil {
		return err
	}
	return l.take(&l.quotas.places, places)
}
