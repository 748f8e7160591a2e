package fsm

import (
	"encoding/binary"
	"slices"
)

// clone is quick: the trees share their nodes until one of them changes.
func (p *Pending) clone() Pending {
	return Pending{Timers: Timers{runs: p.Timers.runs.Clone(), count: p.Timers.count}, Halves: p.Halves.Clone(), shares: slices.Clone(p.shares)}
}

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

func (r *rows) putRecord(h Handle, place Place) {
	r.put(h.Due-r.last.Due, h.Position-r.last.Position, place.Position-h.Position, int64(place.Size))
	r.last = h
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

func (r *rows) record() (Handle, Place) {
	r.last = Handle{Due: r.last.Due + r.number(), Position: r.last.Position + r.number()}
	return r.last, Place{Position: r.last.Position + r.number(), Size: uint32(r.number())}
}

// append writes the timers, the half messages and the shares, each as a count and rows.
func (p *Pending) append(b []byte) []byte {
	const usualRow = 10
	out := rows{b: slices.Grow(b, usualRow*p.Timers.Len())}
	out.put(int64(p.Timers.Len()))
	p.Timers.Ascend(func(t Timer) bool {
		out.putRecord(t.Handle, t.Place)
		return true
	})
	out.put(int64(p.Halves.Len()))
	p.Halves.Ascend(func(h Half) bool {
		var unanswered int64
		if h.Unanswered {
			unanswered = 1
		}
		out.putRecord(h.Handle, h.Place)
		out.put(h.Since, h.Checks, h.Immunity, unanswered, int64(len(h.Group)))
		out.b = append(out.b, h.Group...)
		return true
	})
	out.put(int64(len(p.shares)))
	for _, s := range p.shares {
		out.put(s.segment, s.bytes)
	}
	return out.b
}

func (p *Pending) decode(b []byte) error {
	in := rows{b: b}
	for n := in.number(); n > 0 && in.err == nil; n-- {
		h, place := in.record()
		p.Timers.put(Timer{Handle: h, Place: place})
	}
	for n := in.number(); n > 0 && in.err == nil; n-- {
		h, place := in.record()
		half := Half{Handle: h, Place: place, Since: in.number(), Checks: in.number(), Immunity: in.number(), Unanswered: in.number() != 0}
		length := in.number()
		if uint64(length) > uint64(len(in.b)) {
			return errBadFrames
		}
		half.Group, in.b = string(in.b[:length]), in.b[length:]
		p.Halves.ReplaceOrInsert(half)
	}
	for n := in.number(); n > 0 && in.err == nil; n-- {
		p.shares = append(p.shares, share{segment: in.number(), bytes: in.number()})
	}
	if len(in.b) > 0 {
		return errBadFrames
	}
	return in.err
}
