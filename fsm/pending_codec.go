package fsm

import (
	"encoding/binary"
	"slices"
)

// rows writes and reads varints. A handle is given as its distance from the one before.
type rows struct {
	b    []byte
	last Handle
	err  error
}

func (r *rows) put(values ...int64) {
	for _, n := range values {
		r.b = binary.AppendVarint(r.b, n)
	}
}

func (r *rows) putFlag(set bool) {
	if set {
		r.put(1)
	} else {
		r.put(0)
	}
}

func (r *rows) putText(text string) {
	r.put(int64(len(text)))
	r.b = append(r.b, text...)
}

func (r *rows) putHandle(h Handle) {
	r.put(h.Due-r.last.Due, h.Position-r.last.Position)
	r.last = h
}

func (r *rows) putRecord(h Handle, location Location) {
	r.putHandle(h)
	r.put(location.Position-h.Position, int64(location.Size))
}

func (r *rows) number() int64 {
	n, size := binary.Varint(r.b)
	if size <= 0 {
		r.err = errBadFrames
		return 0
	}
	r.b = r.b[size:]
	return n
}

func (r *rows) text() (text string) {
	length := r.number()
	if uint64(length) > uint64(len(r.b)) {
		r.err = errBadFrames
		return ""
	}
	text, r.b = string(r.b[:length]), r.b[length:]
	return text
}

// handle has the Owner of the one before.
func (r *rows) handle() Handle {
	r.last.Due += r.number()
	r.last.Position += r.number()
	return r.last
}

func (r *rows) record() (Handle, Location) {
	h := r.handle()
	return h, Location{Position: h.Position + r.number(), Size: uint32(r.number())}
}

// encodedSize estimates what append adds.
func (p *Pending) encodedSize() int {
	const usualTimer, usualHalf = 12, 48
	all := p.Total().plus(p.dropped)
	return usualTimer*all.Timers + usualHalf*all.Halves
}

// append writes the timers and the half messages that have no owner, and the shares,
// each as a count and rows. Once there is a limit, the owners follow with their records,
// and then the positions of the lost.
func (p *Pending) append(b []byte) []byte {
	all, ownerless := p.Total().plus(p.dropped), p.Owner(0)
	out := rows{b: slices.Grow(b, p.encodedSize())}
	p.putTimers(&out, ownerless)
	p.putHalves(&out, ownerless.Halves, false)
	out.put(int64(len(p.shares)))
	for _, s := range p.shares {
		out.put(s.segment, s.bytes)
	}
	if p.limit == 0 {
		return out.b
	}
	out.put(p.limit, int64(p.oldQueues))
	p.owners.AscendGreaterOrEqual(Owner{ID: 1}, func(owner Owner) bool {
		out.put(int64(owner.ID))
		out.putText(owner.Topic)
		out.putFlag(owner.Dropped)
		p.putTimers(&out, owner)
		return true
	})
	out.put(0)
	p.putHalves(&out, all.Halves-ownerless.Halves, true)
	out.put(int64(p.lost.Len()))
	p.lost.Ascend(func(position int64) bool {
		out.put(position)
		return true
	})
	return out.b
}

func (p *Pending) putTimers(out *rows, owner Owner) {
	out.put(int64(owner.Timers))
	p.Timers(Handle{Owner: owner.ID}, func(t Timer) bool {
		out.putRecord(t.Handle, t.Location)
		return true
	})
}

func (p *Pending) putHalves(out *rows, count int, owned bool) {
	out.put(int64(count))
	p.halves.Ascend(func(h Half) bool {
		if owned != (h.Owner != 0) {
			return true
		}
		out.putRecord(h.Handle, h.Location)
		out.put(h.Since, h.Checks, h.Immunity)
		out.putFlag(h.Unanswered)
		out.putText(h.Group)
		if owned {
			out.put(int64(h.Owner))
		}
		return true
	})
}

func (p *Pending) decode(b []byte) error {
	in := &rows{b: b}
	p.readTimers(in, Owner{})
	p.readHalves(in, nil)
	for n := in.number(); n > 0 && in.err == nil; n-- {
		p.shares = append(p.shares, share{segment: in.number(), bytes: in.number()})
	}
	if len(in.b) > 0 && in.err == nil {
		p.readOwned(in)
	}
	if len(in.b) > 0 {
		return errBadFrames
	}
	return in.err
}

func (p *Pending) readOwned(in *rows) {
	p.limit, p.oldQueues = in.number(), uint32(in.number())
	owners := map[uint32]Owner{}
	for id := uint32(in.number()); id != 0 && in.err == nil; id = uint32(in.number()) {
		if owners[id].ID != 0 {
			in.err = errBadFrames
		}
		owners[id] = Owner{ID: id, Topic: in.text(), Dropped: in.number() != 0}
		p.readTimers(in, owners[id])
	}
	p.readHalves(in, owners)
	for n := in.number(); n > 0 && in.err == nil; n-- {
		p.lost.ReplaceOrInsert(in.number())
	}
	if p.limit <= 0 {
		in.err = errBadFrames
	}
}

// readTimers builds the runs directly, which the order of the rows allows.
func (p *Pending) readTimers(in *rows, owner Owner) {
	var usage Usage
	var room unpacked
	run, previous := room[:0], Handle{Owner: owner.ID}
	in.last.Owner = owner.ID
	for n := in.number(); n > 0 && in.err == nil; n-- {
		h, location := in.record()
		if h.Due <= 0 || !previous.before(h) {
			in.err = errBadFrames
			return
		}
		run, previous = append(run, Timer{Handle: h, Location: location}), h
		usage = usage.plus(usageOf(&row{Handle: h, Location: location}))
		if len(run) == runLength || n == 1 {
			p.timers.packRun(run)
			run = run[:0]
		}
	}
	p.charge(owner, usage, p.timers.firstDue(owner.ID))
}

// readHalves reads each one's owner too, unless owners is nil.
func (p *Pending) readHalves(in *rows, owners map[uint32]Owner) {
	for n := in.number(); n > 0 && in.err == nil; n-- {
		h, location := in.record()
		half := Half{Handle: h, Location: location, Since: in.number(), Checks: in.number(), Immunity: in.number(), Unanswered: in.number() != 0, Group: in.text()}
		var listed Owner
		if owners != nil {
			listed = owners[uint32(in.number())]
		}
		half.Owner = listed.ID
		if _, twice := p.halves.ReplaceOrInsert(half); twice || h.Due != 0 {
			in.err = errBadFrames
		}
		owner := p.Owner(listed.ID)
		owner.Topic, owner.Dropped = listed.Topic, listed.Dropped
		p.charge(owner, usageOf(&half), owner.Next)
	}
}
