package remotingfront

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/keelmq/keelmq/front/convert"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// history is how far this replica had got at each recent moment of its own
// monotonic clock. Every node keeps one, so a new leader knows which locks are
// surely older than their lifetime without trusting any wall clock.
type history struct {
	mu      sync.Mutex
	samples []sample
}

type sample struct {
	at      time.Time
	applied uint64
}

const samplesPerLifetime = 60

func (b *Broker) recordHistory() {
	tick := time.NewTicker(b.opts.LockLifetime / samplesPerLifetime)
	defer tick.Stop()
	for h := &b.history; ; {
		applied := b.replica.Applied() // before the time is read, so that it is no later
		h.mu.Lock()
		h.samples = append(h.samples, sample{time.Now(), applied})
		for len(h.samples) > 1 && time.Since(h.samples[1].at) >= b.opts.LockLifetime {
			h.samples = h.samples[1:]
		}
		h.mu.Unlock()
		select {
		case <-tick.C:
		case <-b.group.Done():
			return
		}
	}
}

// expiredIndex returns an index that was applied at least a lock's lifetime ago.
func (b *Broker) expiredIndex() uint64 {
	h := &b.history
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.samples) == 0 || time.Since(h.samples[0].at) < b.opts.LockLifetime {
		return 0
	}
	return h.samples[0].applied
}

func (s *session) parseLocks(request *remoting.Command) (body remoting.LockRequest, err error) {
	if err := cmp.Or(remoting.Unmarshal(request.Body, &body), s.checkGroup(body.Group), checkClientID(body.ClientID)); err != nil {
		return body, err
	}
	if body.ClientID == "" {
		return body, message.Errorf(message.Invalid, "a lock needs a clientId")
	}
	slices.SortFunc(body.Queues, remoting.Queue.Compare)
	s.replica.View(func(state *fsm.State) {
		body.Queues = slices.DeleteFunc(slices.Compact(body.Queues), func(q remoting.Queue) bool {
			return q.BrokerName != s.opts.BrokerName || state.Queue(q.Topic, q.QueueID) == nil
		})
	})
	return body, nil
}

// lockable leaves out the queues that the group has no lock on yet, if there is no
// room for them. An error would cost the client the locks that it is renewing.
func (s *session) lockable(body remoting.LockRequest) []remoting.Queue {
	var known []remoting.Queue
	s.replica.View(func(state *fsm.State) {
		g := groupOrEmpty(state, body.Group)
		known = slices.DeleteFunc(slices.Clone(body.Queues), func(q remoting.Queue) bool { return lockGrowth(g, q, body.ClientID) > 0 })
	})
	if err := s.roomForLocks(body); isRefusal(err) {
		s.noteInPassing(remoting.LockQueues, body.Group, "", err)
		return known
	}
	return body.Queues
}

func (s *session) lock(request *remoting.Command) (*remoting.Command, error) {
	body, err := s.parseLocks(request)
	if err == nil {
		body.Queues = s.lockable(body)
	}
	if err == nil && len(body.Queues) > 0 { // an empty one would still create the group
		err = s.lead.Change(fsm.Lock{Group: body.Group, ClientID: body.ClientID, Queues: convert.StoredQueues(body.Queues), Expired: s.expiredIndex()})
	}
	if err != nil {
		return nil, err
	}
	granted := remoting.LockResult{Queues: []remoting.Queue{}}
	s.replica.View(func(state *fsm.State) {
		for _, q := range body.Queues {
			if holder, held := cmp.Or(state.Groups[body.Group], &fsm.Group{}).Locks[q.Topic][q.QueueID]; held && holder.ClientID == body.ClientID {
				granted.Queues = append(granted.Queues, q)
			}
		}
	})
	return remoting.JSONReply(granted), nil
}

func (s *session) unlock(request *remoting.Command) (*remoting.Command, error) {
	body, err := s.parseLocks(request)
	if err != nil {
		return nil, err
	}
	return nil, s.lead.Change(fsm.Unlock{Group: body.Group, ClientID: body.ClientID, Queues: convert.StoredQueues(body.Queues)})
}
