package fsm

import (
	"cmp"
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
}

// Pending is the records that are stored but not yet in a queue.
type Pending struct {
	Timers *btree.BTreeG[Timer]
	Halves *btree.BTreeG[Half]
}

func newPending() Pending {
	const degree = 32
	return Pending{
		Timers: btree.NewG(degree, func(a, b Timer) bool { return a.before(b.Handle) }),
		Halves: btree.NewG(degree, func(a, b Half) bool { return a.before(b.Handle) }),
	}
}

func (h Handle) before(other Handle) bool {
	return cmp.Or(cmp.Compare(h.Due, other.Due), cmp.Compare(h.Position, other.Position)) < 0
}

// Place returns where a pending record is now.
func (p Pending) Place(h Handle) (place Place, pending bool) {
	if h.Due == 0 {
		half, ok := p.Halves.Get(Half{Handle: h})
		return half.Place, ok
	}
	timer, ok := p.Timers.Get(Timer{Handle: h})
	return timer.Place, ok
}

// Before calls visit with each pending record that lies before a position,
// until it returns false.
func (p Pending) Before(position int64, visit func(Handle, Place) bool) {
	more := true
	check := func(h Handle, place Place) bool {
		more = more && (place.Position >= position || visit(h, place))
		return more
	}
	p.Halves.Ascend(func(h Half) bool { return check(h.Handle, h.Place) })
	p.Timers.Ascend(func(t Timer) bool { return check(t.Handle, t.Place) })
}

func (p Pending) remove(h Handle) (removed bool) {
	if h.Due == 0 {
		_, removed = p.Halves.Delete(Half{Handle: h})
	} else {
		_, removed = p.Timers.Delete(Timer{Handle: h})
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
	if k == kindTimer {
		a.Pending.Timers.ReplaceOrInsert(Timer{Handle: h, Place: place})
		a.index.AddKey(timerHash(place.Position), place.Position)
	} else {
		group := strings.Clone(record.Properties.Get(remoting.PropertyProducerGroup))
		a.Pending.Halves.ReplaceOrInsert(Half{Handle: h, Place: place, Group: group, Since: a.Time})
	}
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
	if _, pending := a.Pending.Place(h); !pending {
		return Result{Outcome: Unchanged}, nil
	}
	switch {
	case k == kindRelease:
		a.Pending.remove(h)
		if q == nil {
			return Result{Outcome: NoQueue}, nil
		}
		var due int64
		if _, err := readNumbers(extra, &due); err != nil || due > 0 {
			return a.park(kindTimer, record, place, extra)
		}
		return a.enqueue(record, q, place), nil
	case h.Due == 0:
		half, _ := a.Pending.Halves.Get(Half{Handle: h})
		half.Place = place
		a.Pending.Halves.ReplaceOrInsert(half)
	default:
		a.Pending.Timers.ReplaceOrInsert(Timer{Handle: h, Place: place})
	}
	return Result{Position: place.Position}, nil
}

func (a *applier) cancel(payload []byte) (Result, error) {
	var h Handle
	if _, err := readNumbers(payload, &h.Due, &h.Position); err != nil {
		return Result{}, err
	}
	return Result{Outcome: doneIf(a.Pending.remove(h))}, nil
}

// Checked records that producers were asked about half messages.
type Checked struct {
	Positions []int64 `json:"positions"`
}

func (Checked) kind() kind { return kindChecked }

func (c Checked) apply(a *applier) Outcome {
	for _, position := range c.Positions {
		if half, ok := a.Pending.Halves.Get(Half{Handle: Handle{Position: position}}); ok {
			half.Since, half.Checks = a.Time, half.Checks+1
			a.Pending.Halves.ReplaceOrInsert(half)
		}
	}
	return Done
}
