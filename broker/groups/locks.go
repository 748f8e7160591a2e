package groups

import (
	"cmp"
	"slices"

	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/diskshares"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
)

// LockRequest names queues that a member wants to lock or unlock.
type LockRequest struct {
	Group, ClientID string
	Queues          []fsm.QueueName
}

// LockResult is what came of a LockRequest.
type LockResult struct {
	// Held is those of the queues whose locks the client has now.
	Held []fsm.QueueName
	// OverQuota, unless nil, is why the group got no lock that it did not have before.
	// It is no failure, since that would cost the client the locks that it is renewing.
	OverQuota error
}

// Lock grants or renews each of the locks that is free, expired or the client's own.
func (g *Groups) Lock(who access.Principal, r LockRequest) (result LockResult, err error) {
	locks, err := g.locksIn(who, r)
	if err != nil {
		return result, err
	}
	if err := g.reserveLocks(who, r, locks); message.IsRefusal(err) {
		result.OverQuota = err
		locks = slices.DeleteFunc(locks, func(l fsm.LockStatus) bool { return lockGrowth(l, r.ClientID) > 0 })
	}
	if len(locks) == 0 { // an empty command would still create the group
		return result, nil
	}
	change := fsm.Lock{Group: r.Group, ClientID: r.ClientID, Queues: queuesOf(locks), Expired: g.opts.LockClock.expiredIndex()}
	// Clients renew every 10 to 20 s. That is free, so that orderly consumers can drain a full disk.
	sampled := g.opts.LockClock.sampledIndex()
	if slices.ContainsFunc(locks, func(l fsm.LockStatus) bool { return l.Holder != r.ClientID || l.Renewed > sampled }) {
		if err := g.opts.Disk.Take(diskshares.OfLocks(who.Account().AccessKey, r.Group), len(fsm.Encode(change))); err != nil {
			return result, err
		}
	}
	if err := g.lead.Change(change); err != nil {
		return result, err
	}
	for _, lock := range g.replica.Locks(r.Group, change.Queues) {
		if lock.Holder == r.ClientID {
			result.Held = append(result.Held, lock.Queue)
		}
	}
	return result, nil
}

// Unlock frees those of the locks that the client holds.
func (g *Groups) Unlock(who access.Principal, r LockRequest) error {
	locks, err := g.locksIn(who, r)
	if err != nil {
		return err
	}
	if locks = slices.DeleteFunc(locks, func(l fsm.LockStatus) bool { return l.Holder != r.ClientID }); len(locks) == 0 {
		return g.lead.Barrier() // no other leader has granted one
	}
	return g.lead.Change(fsm.Unlock{Group: r.Group, ClientID: r.ClientID, Queues: queuesOf(locks)})
}

// locksIn checks a request, and returns the locks of those of its queues that this broker has, sorted.
func (g *Groups) locksIn(who access.Principal, r LockRequest) ([]fsm.LockStatus, error) {
	if err := who.MayActAs(r.Group, r.ClientID); err != nil {
		return nil, err
	}
	var queues []fsm.QueueName
	for _, q := range r.Queues {
		if err := who.MaySubscribe(q.Topic); err != nil {
			return nil, err
		}
		if q.BrokerName == g.opts.BrokerName {
			queues = append(queues, q)
		}
	}
	if err := cmp.Or(g.Check(r.Group), message.CheckClientID(r.ClientID)); err != nil {
		return nil, err
	}
	if r.ClientID == "" {
		return nil, message.Errorf(message.Invalid, "a lock needs a clientId")
	}
	slices.SortFunc(queues, func(a, b fsm.QueueName) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.QueueID, b.QueueID))
	})
	return g.replica.Locks(r.Group, slices.Compact(queues)), nil
}

func queuesOf(locks []fsm.LockStatus) []fsm.QueueName {
	queues := make([]fsm.QueueName, len(locks))
	for i, lock := range locks {
		queues[i] = lock.Queue
	}
	return queues
}
