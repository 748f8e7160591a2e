package fsm

import (
	"strings"

	"github.com/google/btree"

	"github.com/keelmq/keelmq/internal/memory"
	"github.com/keelmq/keelmq/message"
)

// The memory that a pending record is charged for. Commit refuses records by
// these figures, so they are part of the format.
const (
	TimerMemory = 16
	// HalfMemory is without the name of the producer group.
	HalfMemory = 200
	// retryShare: retries have a room of their own, of one part in so many of the others'.
	retryShare = 4
	// sweptPerCommand bounds how long one SweepPending holds Commit.
	sweptPerCommand = 8192
)

// Usage is what some pending records take.
type Usage struct {
	Timers, Halves int
	// Memory is what they are charged for, and Bytes their size in the log.
	Memory, Bytes int64
}

func usageOf(r *row) Usage {
	if r.Due == 0 {
		return Usage{Halves: 1, Memory: HalfMemory + int64(len(r.Group)), Bytes: int64(r.Location.Size)}
	}
	return Usage{Timers: 1, Memory: TimerMemory, Bytes: int64(r.Location.Size)}
}

func (u Usage) plus(v Usage) Usage {
	return Usage{u.Timers + v.Timers, u.Halves + v.Halves, u.Memory + v.Memory, u.Bytes + v.Bytes}
}

func (u Usage) minus(v Usage) Usage { return u.plus(Usage{-v.Timers, -v.Halves, -v.Memory, -v.Bytes}) }

// Owner is one life of a topic, for as long as it has pending records.
type Owner struct {
	// ID is that of the topic's first queue. Zero stands for the records that were
	// stored before the first LimitPending, until AdoptPending gives each its owner.
	ID    uint32
	Topic string
	// Dropped means that the topic is deleted, and its records wait for SweepPending.
	Dropped bool
	// Next is the time of its earliest timer, or zero if it has none.
	Next int64
	Usage
}

// ownership is who has how much pending.
type ownership struct {
	// limit is the memory for all that is not a retry. While it is zero, records get no owner.
	limit int64
	// oldQueues is QueuesMade at the first LimitPending. A topic made since owns no older record.
	oldQueues uint32
	owners    tree[Owner]
	// heads has the owners with timers, in the order of their earliest.
	heads                    tree[head]
	retries, others, dropped Usage
}

type head struct {
	due   int64
	owner uint32
}

func newOwnership() ownership {
	return ownership{
		owners: btree.NewG(treeDegree, func(a, b Owner) bool { return a.ID < b.ID }),
		heads:  btree.NewG(treeDegree, func(a, b head) bool { return a.due < b.due || a.due == b.due && a.owner < b.owner }),
	}
}

// Limit returns what the last LimitPending set, or zero.
func (o *ownership) Limit() int64 { return o.limit }

// Total returns the usage of all owners.
func (o *ownership) Total() Usage { return o.retries.plus(o.others) }

// Owner returns an owner, even a dropped one. One that has nothing pending has only its ID.
func (o *ownership) Owner(id uint32) Owner {
	owner, _ := o.owners.Get(Owner{ID: id})
	owner.ID = id
	return owner
}

// OwnersByTime calls visit with each owner that has timers, in the order of Next, until it returns false.
func (o *ownership) OwnersByTime(visit func(Owner) bool) {
	o.heads.Ascend(func(h head) bool { return visit(o.Owner(h.owner)) })
}

// NextDue returns the time of the earliest timer, or zero if there is none.
func (o *ownership) NextDue() int64 {
	first, _ := o.heads.Min()
	return first.due
}

func (o *ownership) poolOf(owner *Owner) *Usage {
	switch {
	case owner.Dropped:
		return &o.dropped
	case strings.HasPrefix(owner.Topic, message.RetryTopicPrefix):
		return &o.retries
	}
	return &o.others
}

// charge adds to an owner's usage, and sets its Next.
func (o *ownership) charge(owner Owner, more Usage, next int64) {
	pool := o.poolOf(&owner)
	*pool, owner.Usage = pool.plus(more), owner.plus(more)
	if next != owner.Next && !owner.Dropped {
		o.heads.Delete(head{owner.Next, owner.ID})
		if next != 0 {
			o.heads.ReplaceOrInsert(head{next, owner.ID})
		}
	}
	owner.Next = next
	if owner.Timers+owner.Halves == 0 {
		o.owners.Delete(owner)
	} else {
		o.owners.ReplaceOrInsert(owner)
	}
}

// drop takes an owner's records out of sight, however many they are.
func (o *ownership) drop(id uint32) {
	owner := o.Owner(id)
	all := owner.Usage
	o.charge(owner, Usage{}.minus(all), 0)
	o.charge(Owner{ID: id, Topic: owner.Topic, Dropped: true}, all, 0)
}

func (t *Topic) ownerID() uint32 {
	if t == nil || len(t.Queues) == 0 {
		return 0
	}
	return t.Queues[0].ID
}

// OwnerOf returns the owner of a topic's pending records. Its ID is zero if there is no such topic.
func (s *replicaState) OwnerOf(topic string) Owner {
	t := s.Topics[topic]
	if t.ownerID() == 0 || s.Pending.limit == 0 {
		return Owner{}
	}
	owner := s.Pending.Owner(t.ownerID())
	owner.Topic = t.Config.Name
	return owner
}

// adopts reports whether a record that names a topic, and has no owner yet, belongs to today's topic of that name.
func (s *replicaState) adopts(topic string) bool {
	id := s.Topics[topic].ownerID()
	return id != 0 && (s.Pending.limit == 0 || id <= s.Pending.oldQueues)
}

// HasRoomForPending reports whether a topic may have one more pending record.
func (s *replicaState) HasRoomForPending(topic string) bool {
	p, owner := &s.Pending, s.OwnerOf(topic)
	if p.limit == 0 {
		return true
	}
	owner.Topic = topic
	pool, limit := p.poolOf(&owner), p.limit
	if pool == &p.retries {
		limit /= retryShare
	} else if p.dropped.Memory >= limit { // topics are filled and deleted faster than they are swept
		return false
	}
	return memory.MayGrow(owner.Memory, pool.Memory, limit)
}

// dropPending is part of deleting a topic.
func (a *applier) dropPending(topic *Topic) {
	if id := topic.ownerID(); id != 0 {
		a.Pending.drop(id)
	}
}

// LimitPending sets the memory for pending records. From the first one on, they have owners.
type LimitPending struct {
	Memory int64 `json:"memory"`
}

func (LimitPending) kind() kind { return kindLimitPending }

func (c LimitPending) apply(a *applier) Outcome {
	p := &a.Pending
	if c.Memory <= 0 || c.Memory == p.limit {
		return Unchanged
	}
	if p.limit == 0 {
		p.oldQueues = a.QueuesMade
	}
	p.limit = c.Memory
	return Done
}

// AdoptPending gives a topic those of its records that have no owner. If the topic
// that they were sent to is gone, it removes them.
type AdoptPending struct {
	Topic string `json:"topic"`
	// Handles is rows of varints: each handle's distance from the one before.
	Handles []byte `json:"handles"`
}

// Adopt returns the change for some of a topic's records.
func Adopt(topic string, handles []Handle) AdoptPending {
	var out rows
	for _, h := range handles {
		out.putHandle(h)
	}
	return AdoptPending{Topic: topic, Handles: out.b}
}

func (AdoptPending) kind() kind { return kindAdoptPending }

func (c AdoptPending) apply(a *applier) Outcome {
	p, owner, changed := &a.Pending, a.OwnerOf(c.Topic), false
	for in := (rows{b: c.Handles}); len(in.b) > 0 && in.err == nil && p.limit > 0; {
		h := in.handle()
		if !p.ownerless(h) {
			continue
		}
		r, _, _ := p.extract(h)
		r.Owner, changed = owner.ID, true
		if a.adopts(c.Topic) {
			p.insert(r, owner.Topic)
		} else {
			p.forget(r.Handle, r.Location)
		}
	}
	return doneIf(changed)
}

// ownerless reports whether a record is pending and has yet to be adopted.
func (p *Pending) ownerless(h Handle) bool {
	if p.Owner(0).Memory == 0 {
		return false
	}
	if h.Due == 0 {
		half, found := p.Half(h.Position)
		return found && half.Owner == 0
	}
	_, found := p.timers.get(Handle{Due: h.Due, Position: h.Position})
	return found
}

// SweepPending frees some of the records of deleted topics.
type SweepPending struct {
	// Owner, unless zero, is a dropped owner whose first timers go.
	Owner uint32 `json:"owner,omitempty"`
	// From is, otherwise, the position of the first half message to look at.
	From int64 `json:"from,omitempty"`
}

// NextSweep returns the sweep that is due, if one is. It looks for half messages from a position on.
func (p *Pending) NextSweep(from int64) (sweep SweepPending, due bool) {
	switch {
	case p.dropped.Timers > 0:
		p.owners.Ascend(func(owner Owner) bool {
			sweep.Owner, due = owner.ID, owner.Dropped && owner.Timers > 0
			return !due
		})
	case p.dropped.Halves > 0:
		p.allHalves(from, func(h Half, owner *Owner) bool {
			sweep.From, due = h.Position, owner.Dropped
			return !due
		})
	}
	return sweep, due
}

// NeedsSweep reports whether records of deleted topics are left.
func (p *Pending) NeedsSweep() bool { return p.dropped.Memory > 0 }

func (SweepPending) kind() kind { return kindSweepPending }

func (c SweepPending) apply(a *applier) Outcome {
	p := &a.Pending
	var freed Usage
	if owner := p.Owner(c.Owner); owner.Dropped {
		p.timers.removeFirst(owner.ID, sweptPerCommand, func(t Timer) {
			freed = freed.plus(usageOf(&row{Handle: t.Handle, Location: t.Location}))
			p.forget(t.Handle, t.Location)
		})
		p.charge(owner, Usage{}.minus(freed), 0)
	}
	var halves []Handle
	if c.Owner == 0 {
		left := sweptPerCommand
		p.allHalves(c.From, func(h Half, owner *Owner) bool {
			if owner.Dropped {
				halves = append(halves, h.Handle)
			}
			left--
			return left > 0
		})
	}
	for _, h := range halves {
		p.remove(h)
	}
	return doneIf(freed.Timers+len(halves) > 0)
}
