package fsm

import (
	"math"
	"slices"

	"github.com/google/btree"
)

const (
	// runLength is the most timers in a run. A change rewrites one run, or two.
	runLength = 24
	// shortRun is the length below which a run is joined with the next.
	shortRun = runLength / 3
)

// timerTree is the timers by owner, and each owner's in the order of their time. They are packed
// in short runs, at about 14 bytes each: a tree of the timers themselves would take five times that.
type timerTree struct {
	runs    tree[timerRun]
	scratch []byte // for pack
}

// timerRun is consecutive timers of one owner. It is never empty and never changes, so clones share it.
type timerRun struct {
	first Handle
	rows  []byte
}

// unpacked has room for a run and a short one.
type unpacked [runLength + shortRun]Timer

func newTimerTree() timerTree {
	return timerTree{runs: btree.NewG(treeDegree, func(a, b timerRun) bool { return a.first.before(b.first) })}
}

// before is the order of a timerTree.
func (h Handle) before(other Handle) bool {
	if h.Owner != other.Owner {
		return h.Owner < other.Owner
	}
	return h.Due < other.Due || h.Due == other.Due && h.Position < other.Position
}

func (r timerRun) appendTo(timers []Timer) []Timer {
	for in := (rows{b: r.rows, last: r.first}); len(in.b) > 0; {
		h, location := in.record()
		timers = append(timers, Timer{Handle: h, Location: location})
	}
	return timers
}

// runFrom returns the first run that starts at or after a handle, if it has that owner.
func (t *timerTree) runFrom(h Handle) (run timerRun, found bool) {
	t.runs.AscendGreaterOrEqual(timerRun{first: h}, func(r timerRun) bool {
		if found = r.first.Owner == h.Owner; found {
			run = r
		}
		return false
	})
	return run, found
}

// runAround returns the last run that starts at or before a handle, if it has that owner.
func (t *timerTree) runAround(h Handle) (run timerRun, found bool) {
	t.runs.DescendLessOrEqual(timerRun{first: h}, func(r timerRun) bool {
		run, found = r, r.first.Owner == h.Owner
		return false
	})
	return run, found
}

// firstRun is empty if the owner has no timer.
func (t *timerTree) firstRun(owner uint32) (run timerRun, found bool) {
	return t.runFrom(Handle{Due: math.MinInt64, Owner: owner})
}

func (t *timerTree) firstDue(owner uint32) int64 {
	run, _ := t.firstRun(owner)
	return run.first.Due
}

// ascend calls visit with each timer from a handle on, until it returns false.
func (t *timerTree) ascend(from Handle, visit func(Timer) bool) {
	start, found := t.runAround(from)
	if !found {
		start = timerRun{first: from}
	}
	var room unpacked
	t.runs.AscendGreaterOrEqual(start, func(run timerRun) bool {
		for _, timer := range run.appendTo(room[:0]) {
			if !timer.before(from) && !visit(timer) {
				return false
			}
		}
		return true
	})
}

// find unpacks the run where a handle belongs, and returns its place there.
func (t *timerTree) find(h Handle, room *unpacked) (timers []Timer, at int, found bool) {
	run, found := t.runAround(h)
	if !found {
		run, _ = t.runFrom(h)
	}
	for timers = run.appendTo(room[:0]); at < len(timers) && timers[at].before(h); {
		at++
	}
	return timers, at, at < len(timers) && timers[at].Handle == h
}

// pack stores timers as a run, or as two if they are too many.
func (t *timerTree) pack(timers []Timer) {
	half := len(timers) / 2
	if len(timers) > runLength {
		t.packRun(timers[half:])
		timers = timers[:half]
	}
	t.packRun(timers)
}

func (t *timerTree) packRun(timers []Timer) {
	out := rows{b: t.scratch[:0], last: timers[0].Handle}
	for _, timer := range timers {
		out.putRecord(timer.Handle, timer.Location)
	}
	t.scratch = out.b
	t.runs.ReplaceOrInsert(timerRun{first: timers[0].Handle, rows: slices.Clone(out.b)})
}

func (t *timerTree) get(h Handle) (timer Timer, found bool) {
	var room unpacked
	if timers, at, found := t.find(h, &room); found {
		return timers[at], true
	}
	return timer, false
}

// put adds a timer that is not in the tree.
func (t *timerTree) put(timer Timer) {
	var room unpacked
	timers, at, _ := t.find(timer.Handle, &room)
	if at == 0 && len(timers) > 0 {
		t.runs.Delete(timerRun{first: timers[0].Handle})
	}
	t.pack(slices.Insert(timers, at, timer))
}

func (t *timerTree) remove(h Handle) (timer Timer, found bool) {
	var room unpacked
	timers, at, found := t.find(h, &room)
	if !found {
		return timer, false
	}
	if at == 0 {
		t.runs.Delete(timerRun{first: h})
	}
	timer = timers[at]
	timers = slices.Delete(timers, at, at+1)
	// Or recalls could leave each timer with a run of its own.
	if len(timers) < shortRun {
		if next, found := t.runFrom(h); found {
			t.runs.Delete(next)
			timers = next.appendTo(timers)
		}
	}
	if len(timers) > 0 {
		t.pack(timers)
	}
	return timer, true
}

// removeFirst removes an owner's first count timers, or all if it has no more. Where
// the runs end differs between replicas, so it must not show in which timers go.
func (t *timerTree) removeFirst(owner uint32, count int, removed func(Timer)) {
	var room unpacked
	for count > 0 {
		run, found := t.firstRun(owner)
		if !found {
			return
		}
		t.runs.Delete(run)
		timers := run.appendTo(room[:0])
		for ; len(timers) > 0 && count > 0; count-- {
			removed(timers[0])
			timers = timers[1:]
		}
		if len(timers) > 0 {
			t.pack(timers)
		}
	}
}
