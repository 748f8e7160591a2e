package fsm

import (
	"slices"

	"github.com/google/btree"
)

// runLength is the most timers in a run. A change rewrites one run.
const runLength = 24

// Timers is the timers in the order of their time. They are packed in short runs,
// at about 13 bytes each: a tree of the timers themselves would take four times that.
type Timers struct {
	runs    *btree.BTreeG[timerRun]
	count   int
	scratch []byte // for pack
}

// timerRun is consecutive timers. It is never empty and never changes, so clones share it.
type timerRun struct {
	first Handle
	rows  []byte
}

// unpacked has room for a run and one timer more.
type unpacked [runLength + 1]Timer

func (r timerRun) unpack(into *unpacked) []Timer {
	n := 0
	for in := (rows{b: r.rows, last: r.first}); len(in.b) > 0; n++ {
		into[n].Handle, into[n].Place = in.record()
	}
	return into[:n]
}

// Len returns the number of timers.
func (t *Timers) Len() int { return t.count }

// Ascend calls visit with each timer, the earliest first, until it returns false.
func (t *Timers) Ascend(visit func(Timer) bool) {
	var room unpacked
	t.runs.Ascend(func(run timerRun) bool {
		return !slices.ContainsFunc(run.unpack(&room), func(timer Timer) bool { return !visit(timer) })
	})
}

// find unpacks the run where a handle belongs, and returns its place there.
func (t *Timers) find(h Handle, room *unpacked) (timers []Timer, at int, found bool) {
	run, _ := t.runs.Min()
	t.runs.DescendLessOrEqual(timerRun{first: h}, func(r timerRun) bool {
		run = r
		return false
	})
	for timers = run.unpack(room); at < len(timers) && timers[at].before(h); {
		at++
	}
	return timers, at, at < len(timers) && timers[at].Handle == h
}

func (t *Timers) pack(timers []Timer) {
	out := rows{b: t.scratch[:0], last: timers[0].Handle}
	for _, timer := range timers {
		out.putRecord(timer.Handle, timer.Place)
	}
	t.scratch = out.b
	t.runs.ReplaceOrInsert(timerRun{first: timers[0].Handle, rows: slices.Clone(out.b)})
}

func (t *Timers) get(h Handle) (timer Timer, found bool) {
	var room unpacked
	if timers, at, found := t.find(h, &room); found {
		return timers[at], true
	}
	return timer, false
}

func (t *Timers) put(timer Timer) {
	var room unpacked
	timers, at, found := t.find(timer.Handle, &room)
	if found {
		timers[at] = timer
	} else {
		if at == 0 && len(timers) > 0 {
			t.runs.Delete(timerRun{first: timers[0].Handle})
		}
		timers, t.count = slices.Insert(timers, at, timer), t.count+1
	}
	if len(timers) > runLength {
		t.pack(timers[runLength/2:])
		timers = timers[:runLength/2]
	}
	t.pack(timers)
}

func (t *Timers) remove(h Handle) (timer Timer, found bool) {
	var room unpacked
	timers, at, found := t.find(h, &room)
	if !found {
		return timer, false
	}
	if timer, t.count = timers[at], t.count-1; at == 0 {
		t.runs.Delete(timerRun{first: h})
	}
	if len(timers) > 1 {
		t.pack(slices.Delete(timers, at, at+1))
	}
	return timer, true
}
