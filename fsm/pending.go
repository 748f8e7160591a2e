package fsm

import (
	"cmp"
	"slices"
	"sort"

	"github.com/google/btree"
)

// Location is where a record's frame lies in the log.
type Location struct {
	Position int64
	Size     uint32
}

// Handle names a pending record for as long as it is pending, even when
// retention has had it copied to another location.
type Handle struct {
	// Due is a timer's time in epoch ms, above zero. A half message has none.
	Due int64
	// Position is where the record was first stored.
	Position int64
	// Owner is the ID of the record's Owner. A half message is found without it.
	Owner uint32
}

// Compare orders half messages by age, and after them timers by their time.
func (h Handle) Compare(other Handle) int {
	return cmp.Or(cmp.Compare(h.Due, other.Due), cmp.Compare(h.Position, other.Position))
}

// Timer is a record that waits for its time.
type Timer struct {
	Handle
	Location Location
}

// Half is a transactional record that waits for its producer's decision.
type Half struct {
	Handle
	Location Location
	Group    string
	// Since is when it was stored or last checked, in epoch ms.
	Since int64
	// Checks counts how often a producer was asked about it.
	Checks int64
	// Immunity, if above zero, is its own wait before the first check, in ms.
	Immunity int64
	// Unanswered is set from a check until a producer says that it does not know yet.
	Unanswered bool
}

// Pending is the records that are stored but not yet in a queue. Those of a deleted
// topic stay in it until they are swept, but no exported method shows them unless it says so.
type Pending struct {
	timers timerTree
	halves tree[Half]
	ownership
	// lost is the positions of those of which only the Remains are left.
	lost tree[int64]
	// shares lists the segments that hold any, oldest first, so that retention
	// seldom has to look at the records themselves.
	shares []share
}

// share is the size of the pending records in the segment that starts at a position.
type share struct{ segment, bytes int64 }

const treeDegree = 32

func newPending() Pending {
	return Pending{
		timers:    newTimerTree(),
		halves:    btree.NewG(treeDegree, func(a, b Half) bool { return a.Position < b.Position }),
		ownership: newOwnership(),
		lost:      btree.NewOrderedG[int64](treeDegree),
	}
}

// clone is quick: the trees share their nodes until one of them changes.
func (p *Pending) clone() Pending {
	c := *p
	c.timers, c.halves, c.shares = timerTree{runs: cloneTree(p.timers.runs)}, cloneTree(p.halves), slices.Clone(p.shares)
	c.owners, c.heads, c.lost = cloneTree(p.owners), cloneTree(p.heads), cloneTree(p.lost)
	return c
}

// Pending returns a copy of the pending records that costs next to nothing, for
// a walk that would hold the lock too long.
func (r *Replica) Pending() *Pending {
	r.mu.Lock()
	defer r.mu.Unlock()
	snapshot := r.state.Pending.clone()
	return &snapshot
}

// Bytes returns how much of the log the pending records take.
func (p *Pending) Bytes() int64 { return p.Total().Bytes }

// Half returns the half message that was stored at a position.
func (p *Pending) Half(position int64) (half Half, pending bool) {
	half, pending = p.halves.Get(Half{Position: position})
	return half, pending && !p.Owner(half.Owner).Dropped
}

// timer also finds a timer that the handle's owner has yet to adopt.
func (p *Pending) timer(h Handle) (timer Timer, found bool) {
	if timer, found = p.timers.get(h); found || h.Owner == 0 {
		return timer, found
	}
	h.Owner = 0
	return p.timers.get(h)
}

// Location returns where a pending record is now.
func (p *Pending) Location(h Handle) (location Location, pending bool) {
	if h.Due == 0 {
		half, ok := p.Half(h.Position)
		return half.Location, ok
	}
	timer, ok := p.timer(h)
	return timer.Location, ok && !p.Owner(timer.Owner).Dropped
}

// Halves calls visit with each half message stored after a position, the oldest
// first, until it returns false.
func (p *Pending) Halves(after int64, visit func(Half, *Owner) bool) {
	p.allHalves(after+1, func(h Half, owner *Owner) bool { return owner.Dropped || visit(h, owner) })
}

func (p *Pending) allHalves(from int64, visit func(Half, *Owner) bool) {
	owner := p.Owner(0)
	p.halves.AscendGreaterOrEqual(Half{Position: from}, func(h Half) bool {
		if h.Owner != owner.ID {
			owner = p.Owner(h.Owner)
		}
		return visit(h, &owner)
	})
}

// Timers calls visit with each timer that follows a handle and has its Owner, the
// earliest first, until it returns false.
func (p *Pending) Timers(after Handle, visit func(Timer) bool) {
	after.Position++
	p.timers.ascend(after, func(t Timer) bool { return t.Owner == after.Owner && visit(t) })
}

// Soonest returns the first timers that follow a handle, at most limit, of the owners that are wanted.
func (p *Pending) Soonest(after Handle, limit int, wanted func(*Owner) bool) (soonest []Timer) {
	var bound *Handle // limit timers are known up to this one
	trim := func() {
		slices.SortFunc(soonest, func(a, b Timer) int { return a.Compare(b.Handle) })
		if len(soonest) >= limit {
			soonest = soonest[:limit]
			bound = new(soonest[limit-1].Handle)
		}
	}
	p.OwnersByTime(func(owner Owner) bool {
		if bound != nil && owner.Next > bound.Due {
			return false
		}
		if !wanted(&owner) {
			return true
		}
		room := limit
		p.Timers(Handle{Due: after.Due, Position: after.Position, Owner: owner.ID}, func(t Timer) bool {
			if bound != nil && t.Compare(*bound) > 0 {
				return false
			}
			soonest, room = append(soonest, t), room-1
			return room > 0
		})
		if len(soonest) >= 2*limit {
			trim()
		}
		return true
	})
	trim()
	return soonest
}

// pins reports whether any record, even a dropped one, lies in a segment that starts before a position.
func (p *Pending) pins(position int64) bool {
	return len(p.shares) > 0 && p.shares[0].segment < position
}

// Before calls visit with each record, even a dropped one, that lies before a
// position, until it returns false.
func (p *Pending) Before(position int64, visit func(Handle, Location) bool) {
	if !p.pins(position) {
		return
	}
	more := true
	check := func(h Handle, location Location) bool {
		more = more && (location.Position >= position || visit(h, location))
		return more
	}
	p.halves.Ascend(func(h Half) bool { return check(h.Handle, h.Location) })
	p.timers.ascend(Handle{}, func(t Timer) bool { return check(t.Handle, t.Location) })
}

func (p *Pending) occupy(open Segment, location Location) {
	if len(p.shares) == 0 || p.shares[len(p.shares)-1].segment != open.Position {
		p.shares = append(p.shares, share{segment: open.Position})
	}
	p.shares[len(p.shares)-1].bytes += int64(location.Size)
}

func (p *Pending) vacate(location Location) {
	i := sort.Search(len(p.shares), func(i int) bool { return p.shares[i].segment > location.Position }) - 1
	p.shares[i].bytes -= int64(location.Size)
	if p.shares[i].bytes == 0 {
		p.shares = slices.Delete(p.shares, i, i+1)
	}
}

// row is a pending record of either kind. A timer has only its Handle and Location.
type row = Half

// insert adds a row for the topic that owns it. The caller sees to the shares.
func (p *Pending) insert(r row, topic string) {
	owner := p.Owner(r.Owner)
	owner.Topic = topic
	next := owner.Next
	if r.Due == 0 {
		p.halves.ReplaceOrInsert(r)
	} else {
		p.timers.put(Timer{Handle: r.Handle, Location: r.Location})
		next = min(cmp.Or(next, r.Due), r.Due)
	}
	p.charge(owner, usageOf(&r), next)
}

// extract removes a row, even a dropped one. The caller sees to the shares.
func (p *Pending) extract(h Handle) (r row, owner Owner, found bool) {
	if h.Due == 0 {
		r, found = p.halves.Delete(Half{Handle: h})
	} else {
		var timer Timer
		if timer, found = p.timers.remove(h); !found && h.Owner != 0 {
			timer, found = p.timers.remove(Handle{Due: h.Due, Position: h.Position})
		}
		r = row{Handle: timer.Handle, Location: timer.Location}
	}
	if !found {
		return r, owner, false
	}
	owner = p.Owner(r.Owner)
	next := owner.Next
	if r.Due > 0 && r.Due == next {
		next = p.timers.firstDue(owner.ID)
	}
	p.charge(owner, Usage{}.minus(usageOf(&r)), next)
	return r, owner, true
}

// remove reports whether the record was pending.
func (p *Pending) remove(h Handle) bool {
	r, owner, found := p.extract(h)
	if found {
		p.forget(r.Handle, r.Location)
	}
	return found && !owner.Dropped
}

// forget completes the removal of a row.
func (p *Pending) forget(h Handle, location Location) {
	p.vacate(location)
	p.lost.Delete(h.Position)
}
