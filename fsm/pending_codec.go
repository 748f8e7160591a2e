package fsm

import (
	"encoding/binary"
	"slices"
)

// clone is quick: the trees share their nodes until one of them changes.
func (p *Pending) clone() Pending {
	return Pending{Timers: Timers{p.Timers.tree.Clone()}, Halves: p.Halves.Clone(), shares: slices.Clone(p.shares)}
}

// append writes the timers, the half messages and the shares, each as a count and
// rows of varints. A handle is given as its distance from the one before, since
// every checkpoint repeats them all.
func (p *Pending) append(b []byte) []byte {
	var last Handle
	numbers := func(values ...int64) {
		for _, n := range values {
			b = binary.AppendVarint(b, n)
		}
	}
	row := func(h Handle, place Place) {
		numbers(h.Due-last.Due, h.Position-last.Position, place.Position-h.Position, int64(place.Size))
		last = h
	}
	const usualRow = 8
	b = slices.Grow(b, usualRow*p.Timers.Len())
	numbers(int64(p.Timers.Len()))
	p.Timers.Ascend(func(t Timer) bool {
		row(t.Handle, t.Place)
		return true
	})
	numbers(int64(p.Halves.Len()))
	p.Halves.Ascend(func(h Half) bool {
		var unanswered int64
		if h.Unanswered {
			unanswered = 1
		}
		row(h.Handle, h.Place)
		numbers(h.Since, h.Checks, h.Immunity, unanswered, int64(len(h.Group)))
		b = append(b, h.Group...)
		return true
	})
	numbers(int64(len(p.shares)))
	for _, s := range p.shares {
		numbers(s.segment, s.bytes)
	}
	return b
}

func (p *Pending) decode(b []byte) (err error) {
	var last Handle
	number := func() int64 {
		n, size := binary.Varint(b)
		if size <= 0 {
			err = errBadFrames
			return 0
		}
		b = b[size:]
		return n
	}
	row := func() (Handle, Place) {
		last = Handle{Due: last.Due + number(), Position: last.Position + number()}
		return last, Place{Position: last.Position + number(), Size: uint32(number())}
	}
	for n := number(); n > 0 && err == nil; n-- {
		h, place := row()
		p.Timers.tree.ReplaceOrInsert(Timer{Handle: h, Place: place})
	}
	for n := number(); n > 0 && err == nil; n-- {
		h, place := row()
		half := Half{Handle: h, Place: place, Since: number(), Checks: number(), Immunity: number(), Unanswered: number() != 0}
		length := number()
		if uint64(length) > uint64(len(b)) {
			return errBadFrames
		}
		half.Group, b = string(b[:length]), b[length:]
		p.Halves.ReplaceOrInsert(half)
	}
	for n := number(); n > 0 && err == nil; n-- {
		p.shares = append(p.shares, share{segment: number(), bytes: number()})
	}
	if len(b) > 0 {
		return errBadFrames
	}
	return err
}
