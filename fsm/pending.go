package fsm

import (
	"cmp"
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/google/btree"

	"github.com/keelmq/keelmq/remoting"
)

// Place is where a record's frame lies in the log.
type Place struct {
	Position int64
	Size     uint32
}

// Handle names a pending record for as long as it is pending, even when
// retention has had it copied to another place.
type Handle struct {
	// Due is a timer's time in epoch ms, above zero. A half message has none.
	Due int64
	// Position is where the record was first stored.
	Position int64
}

// Timer is a record that waits for its time.
type Timer struct {
	Handle
	Place Place
}

// Half is a transactional record that waits for its producer's decision.
type Half struct {
	Handle
	Place Place
	Group string
	// Since is when it was stored or last checked, in epoch ms.
	Since int64
	// Checks counts how often a producer was asked about it.
	Checks int64
	// Immunity, if above zero, is its own wait before the first check, in ms.
	Immunity int64
	// Unanswered is set from a check until a producer says that it does not know yet.
	Unanswered bool
}

// Pending is the records that are stored but not yet in a queue.
type Pending struct {
	Timers Timers
	Halves *btree.BTreeG[Half]
	// shares lists the segments that hold any, oldest first, so that retention
	// seldom has to look at the records themselves.
	shares []share
}

// share is the size of the pending records in the segment that starts at a position.
type share struct{ segment, bytes int64 }

func newPending() Pending {
	const degree = 32
	return Pending{
		Timers: Timers{runs: btree.NewG(degree, func(a, b timerRun) bool { return a.first.before(b.first) })},
		Halves: btree.NewG(degree, func(a, b Half) bool { return a.before(b.Handle) }),
	}
}

func (h Handle) before(other Handle) bool {
	return h.Due < other.Due || h.Due == other.Due && h.Position < other.Position
}

// Place returns where a pending record is now.
func (p *Pending) Place(h Handle) (place Place, pending bool) {
	if h.Due == 0 {
		half, ok := p.Halves.Get(Half{Handle: h})
		return half.Place, ok
	}
	timer, ok := p.Timers.get(h)
	return timer.Place, ok
}

// Bytes returns how much of the log the pending records take.
func (p *Pending) Bytes() (total int64) {
	for _, s := range p.shares {
		total += s.bytes
	}
	return total
}

// Before calls visit with each pending record that lies before a position,
// until it returns false.
func (p *Pending) Before(position int64, visit func(Handle, Place) bool) {
	if len(p.shares) == 0 || p.shares[0].segment >= position {
		return
	}
	more := true
	check := func(h Handle, place Place) bool {
		more = more && (place.Position >= position || visit(h, place))
		return more
	}
	p.Halves.Ascend(func(h Half) bool { return check(h.Handle, h.Place) })
	p.Timers.Ascend(func(t Timer) bool { return check(t.Handle, t.Place) })
}

// Pending returns a copy of the pending records that costs next to nothing, for
// a walk that would be too long for View.
func (r *Replica) Pending() *Pending {
	r.mu.Lock()
	defer r.mu.Unlock()
	snapshot := r.state.Pending.clone()
	return &snapshot
}

// PendingBefore returns the pending records that lie before a position, in the log's order.
func (r *Replica) PendingBefore(position int64) (handles []Handle) {
	r.Pending().Before(position, func(h Handle, _ Place) bool {
		handles = append(handles, h)
		return true
	})
	slices.SortFunc(handles, func(a, b Handle) int { return cmp.Compare(a.Position, b.Position) })
	return handles
}

func (p *Pending) occupy(open Segment, place Place) {
	if len(p.shares) == 0 || p.shares[len(p.shares)-1].segment != open.Position {
		p.shares = append(p.shares, share{segment: open.Position})
	}
	p.shares[len(p.shares)-1].bytes += int64(place.Size)
}

func (p *Pending) vacate(place Place) {
	i := sort.Search(len(p.shares), func(i int) bool { return p.shares[i].segment > place.Position }) - 1
	if p.shares[i].bytes -= int64(place.Size); p.shares[i].bytes == 0 {
		p.shares = slices.Delete(p.shares, i, i+1)
	}
}

func (p *Pending) remove(h Handle) (removed bool) {
	var half Half
	var timer Timer
	if h.Due == 0 {
		half, removed = p.Halves.Delete(Half{Handle: h})
	} else {
		timer, removed = p.Timers.remove(h)
	}
	if removed {
		p.vacate(cmp.Or(half.Place, timer.Place))
	}
	return removed
}

// Timer adds a record that stays out of its queue until Release. due is in epoch ms.
func (c Commands) Timer(record *remoting.Record, due int64) Commands {
	return c.withNumbers(kindTimer, record, max(due, 1))
}

// Half adds a transactional record, which stays out of its queue until Release.
func (c Commands) Half(record *remoting.Record) Commands { return c.withNumbers(kindHalf, record, 0) }

// Release adds record to its queue in place of a pending one, if that is still
// pending. So each is enqueued at most once, and the first decision wins. With a
// due time above zero, the record becomes a timer instead.
func (c Commands) Release(record *remoting.Record, h Handle, due int64) Commands {
	return c.withNumbers(kindRelease, record, h.Due, h.Position, due)
}

// Carry stores a pending record anew, so that retention can take its old place.
func (c Commands) Carry(record *remoting.Record, h Handle) Commands {
	return c.withNumbers(kindCarry, record, h.Due, h.Position)
}

// Cancel drops a pending record.
func (c Commands) Cancel(h Handle) Commands { return c.withNumbers(kindCancel, nil, h.Due, h.Position) }

func (a *applier) park(k kind, record *remoting.Record, place Place, extra []byte) (Result, error) {
	h := Handle{Position: place.Position}
	if _, err := readNumbers(extra, &h.Due); err != nil {
		return Result{}, err
	}
	a.Pending.occupy(a.Open, place)
	if k == kindTimer {
		a.Pending.Timers.put(Timer{Handle: h, Place: place})
		a.index.AddKey(timerHash(place.Position), place.Position)
		return Result{Position: place.Position}, nil
	}
	half := Half{Handle: h, Place: place, Since: a.Time}
	for name, value := range record.Properties.All() {
		switch name {
		case remoting.PropertyProducerGroup:
			half.Group = strings.Clone(value)
		case remoting.PropertyCheckImmunity:
			seconds, _ := strconv.ParseInt(value, 10, 32) // as in RocketMQ, other text means none
			half.Immunity = 1000 * seconds
		}
	}
	a.Pending.Halves.ReplaceOrInsert(half)
	return Result{Position: place.Position}, nil
}

// timerHash is the key under which the index confirms that a timer was stored
// at a position: it is in no queue, yet its sender holds an ID that points there.
func timerHash(position int64) uint32 { return uint32(position) ^ uint32(position>>32) }

func (a *applier) move(k kind, record *remoting.Record, q *Queue, place Place, extra []byte) (Result, error) {
	var h Handle
	extra, err := readNumbers(extra, &h.Due, &h.Position)
	if err != nil {
		return Result{}, err
	}
	if k == kindCarry {
		return a.carry(h, place), nil
	}
	var due int64
	switch _, err := readNumbers(extra, &due); {
	case err != nil:
		return Result{}, err
	case !a.Pending.remove(h):
		return Result{Outcome: Unchanged}, nil
	case q == nil:
		return Result{Outcome: NoQueue}, nil
	case due > 0:
		return a.park(kindTimer, record, place, extra)
	}
	return a.enqueue(record, q, place), nil
}

func (a *applier) carry(h Handle, place Place) Result {
	old, pending := a.Pending.Place(h)
	if !pending {
		return Result{Outcome: Unchanged}
	}
	a.Pending.vacate(old)
	a.Pending.occupy(a.Open, place)
	if h.Due == 0 {
		a.Pending.updateHalf(h.Position, func(half *Half) { half.Place = place })
	} else {
		a.Pending.Timers.put(Timer{Handle: h, Place: place})
	}
	return Result{Position: place.Position}
}

func (p *Pending) updateHalf(position int64, update func(*Half)) {
	if half, ok := p.Halves.Get(Half{Handle: Handle{Position: position}}); ok {
		update(&half)
		p.Halves.ReplaceOrInsert(half)
	}
}

func (a *applier) cancel(payload []byte) (Result, error) {
	var h Handle
	if _, err := readNumbers(payload, &h.Due, &h.Position); err != nil {
		return Result{}, err
	}
	return Result{Outcome: doneIf(a.Pending.remove(h))}, nil
}

// Checked records that producers are asked about half messages, or have answered
// without deciding.
type Checked struct {
	Positions []int64 `json:"positions"`
	Answered  bool    `json:"answered,omitempty"`
}

func (Checked) kind() kind { return kindChecked }

func (c Checked) apply(a *applier) Outcome {
	for _, position := range c.Positions {
		a.Pending.updateHalf(position, func(half *Half) {
			if half.Unanswered = !c.Answered; half.Unanswered {
				half.Since, half.Checks = a.Time, half.Checks+1
			}
		})
	}
	return Done
}
