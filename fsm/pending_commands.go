package fsm

import (
	"strconv"
	"strings"

	"github.com/keelmq/keelmq/message"
)

// Timer adds a record that stays out of its queue until Release. due is in epoch ms.
func (c Commands) Timer(record *message.Record, due int64) Commands {
	return c.withNumbers(kindTimer, record, max(due, 1))
}

// Half adds a transactional record, which stays out of its queue until Release.
func (c Commands) Half(record *message.Record) Commands { return c.withNumbers(kindHalf, record, 0) }

// Release adds record to its queue in place of a pending one, if that is still
// pending. So each is enqueued at most once, and the first decision wins. With a
// due time above zero, the record becomes a timer instead.
func (c Commands) Release(record *message.Record, h Handle, due int64) Commands {
	return c.withNumbers(kindRelease, record, h.Due, h.Position, due)
}

// Carry stores a pending record anew, so that retention can take its old location.
func (c Commands) Carry(record *message.Record, h Handle) Commands {
	return c.withNumbers(kindCarry, record, h.Due, h.Position)
}

// Cancel drops a pending record.
func (c Commands) Cancel(h Handle) Commands {
	if h.Due == 0 || h.Owner == 0 {
		return c.withNumbers(kindCancel, nil, h.Due, h.Position)
	}
	return c.withNumbers(kindCancel, nil, h.Due, h.Position, int64(h.Owner))
}

// park makes a record pending, if its topic has room.
func (a *applier) park(k kind, record *message.Record, location Location, extra []byte) (Result, error) {
	var due int64
	if _, err := readNumbers(extra, &due); err != nil {
		return Result{}, err
	}
	if !a.HasRoomForPending(record.Topic) {
		return Result{Outcome: NoRoom}, nil
	}
	if k == kindHalf {
		return a.hold(record, location, 0), nil
	}
	return a.hold(record, location, max(due, 1)), nil
}

// hold makes a record a timer or, with no due time, a half message.
func (a *applier) hold(record *message.Record, location Location, due int64) Result {
	owner := a.OwnerOf(record.Topic)
	r := row{Due: due, Position: location.Position, Owner: owner.ID, Location: location}
	if due == 0 {
		r.Since = a.Time
		r.Group, r.Immunity = checkBackSettings(record.Properties)
	} else {
		a.index.AddKey(timerHash(location.Position), location.Position)
	}
	a.Pending.occupy(a.Open, location)
	a.Pending.insert(r, owner.Topic)
	return Result{Position: location.Position}
}

func checkBackSettings(properties message.Properties) (group string, immunity int64) {
	for name, value := range properties.All() {
		switch name {
		case message.PropertyProducerGroup:
			group = value
		case message.PropertyCheckImmunity:
			seconds, _ := strconv.ParseInt(value, 10, 32) // as in RocketMQ, other text means none
			immunity = 1000 * seconds
		}
	}
	return strings.Clone(group), immunity
}

// timerHash is the key under which the index confirms that a timer was stored
// at a position: it is in no queue, yet its sender holds an ID that points there.
func timerHash(position int64) uint32 { return uint32(position) ^ uint32(position>>32) }

func (a *applier) move(k kind, record *message.Record, q *Queue, location Location, extra []byte) (Result, error) {
	h := Handle{Owner: a.Topics[record.Topic].ownerID()}
	extra, err := readNumbers(extra, &h.Due, &h.Position)
	if err != nil {
		return Result{}, err
	}
	if k == kindCarry {
		return a.carry(h, location, record.SysFlag&sysRemains != 0), nil
	}
	var due int64
	orphan := a.Pending.ownerless(h) && !a.adopts(record.Topic)
	switch _, err := readNumbers(extra, &due); {
	case err != nil:
		return Result{}, err
	case !a.Pending.remove(h):
		return Result{Outcome: Unchanged}, nil
	case q == nil || orphan:
		return Result{Outcome: NoQueue}, nil
	case due > 0: // it needs no room: a timer takes less than the half message did
		return a.hold(record, location, due), nil
	}
	return a.enqueue(record, q, location), nil
}

func (a *applier) carry(h Handle, location Location, remains bool) Result {
	p := &a.Pending
	if _, pending := p.Location(h); !pending {
		return Result{Outcome: Unchanged}
	}
	r, owner, _ := p.extract(h)
	p.vacate(r.Location)
	p.occupy(a.Open, location)
	r.Location = location
	if remains {
		p.lost.ReplaceOrInsert(h.Position)
	}
	p.insert(r, owner.Topic)
	return Result{Position: location.Position}
}

func (a *applier) cancel(payload []byte) (Result, error) {
	var h Handle
	var owner int64
	rest, err := readNumbers(payload, &h.Due, &h.Position)
	if err == nil && len(rest) > 0 {
		_, err = readNumbers(rest, &owner)
	}
	if err != nil {
		return Result{}, err
	}
	h.Owner = uint32(owner)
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
		half, pending := a.Pending.Half(position)
		if !pending {
			continue
		}
		half.Unanswered = !c.Answered
		if half.Unanswered {
			half.Since, half.Checks = a.Time, half.Checks+1
		}
		a.Pending.halves.ReplaceOrInsert(half)
	}
	return Done
}
