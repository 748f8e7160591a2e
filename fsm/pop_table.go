package fsm

import (
	"cmp"
	"math"
	"slices"

	"github.com/google/btree"
)

// InFlight is a message that has passed its group's cursor, and is not acknowledged.
type InFlight struct {
	Offset int64
	// Until is when it is due: when it may be delivered, unless it is Behind.
	Until int64
	// Key, unless zero, stands for its message group, within which order is kept.
	Key uint64
	// Holder, unless zero, is the consumer for which it is renewed.
	Holder uint64
	// Receipt names its latest delivery, and is zero before the first.
	Receipt int32
	// Attempts counts its deliveries, up to the highest number that it can hold.
	Attempts uint16
	// Behind says that an earlier message with its Key is in flight.
	Behind bool
	// Suspended says that its next delivery does not count.
	Suspended bool
}

// NextAttempt returns what Attempts will be after the next delivery.
func (m *InFlight) NextAttempt() uint16 {
	if m.Suspended || m.Attempts == math.MaxUint16 {
		return m.Attempts
	}
	return m.Attempts + 1
}

// Never is the due time of what has no message that could be delivered.
const Never = math.MaxInt64

const (
	// maxPopRun is the length of a full popRun. One of thinPopRun or less joins a neighbour if it can.
	maxPopRun, thinPopRun = 64, 16
	popTreeDegree         = 16
)

// popTable is a group's cursor in a queue, and its messages in flight. They lie in runs, so
// that the trees cost next to nothing for each. Clones share trees and runs until they change.
type popTable struct {
	next int64
	// undelivered counts those of inFlight that wait for their first delivery.
	inFlight, undelivered, keptBytes int64
	runs                             tree[runByOffset]
	due                              tree[runByTime]
	// keys has the messages with a Key, and kept those with a copy.
	keys tree[keyedOffset]
	kept tree[keptCopy]

	generation uint64
}

// popRun is neighbouring messages, by offset. It is never empty.
type popRun struct {
	messages []InFlight
	// floor is above all offsets of earlier runs, and at or below its own.
	floor int64
	// due is the earliest Until of those that are not Behind.
	due        int64
	generation uint64
}

type runByOffset struct {
	floor int64
	run   *popRun
}

type runByTime struct{ due, floor int64 }

type keyedOffset struct {
	key    uint64
	offset int64
}

type keptCopy struct {
	offset   int64
	location Location
}

// newPopTree has no list of spare nodes, which would be most of a table's memory.
func newPopTree[T any](less btree.LessFunc[T]) tree[T] {
	return btree.NewWithFreeListG(popTreeDegree, less, btree.NewFreeListG[T](0))
}

func newPopTable(next int64, generation uint64) *popTable {
	return &popTable{
		next: next, generation: generation,
		runs: newPopTree(func(a, b runByOffset) bool { return a.floor < b.floor }),
		due:  newPopTree(func(a, b runByTime) bool { return a.due < b.due || a.due == b.due && a.floor < b.floor }),
		keys: newPopTree(func(a, b keyedOffset) bool { return a.key < b.key || a.key == b.key && a.offset < b.offset }),
		kept: newPopTree(func(a, b keptCopy) bool { return a.offset < b.offset }),
	}
}

func (t *popTable) clone(generation uint64) *popTable {
	c := *t
	c.runs, c.due, c.keys, c.kept, c.generation = cloneTree(t.runs), cloneTree(t.due), cloneTree(t.keys), cloneTree(t.kept), generation
	return &c
}

// lowest returns the first offset that is not done with.
func (t *popTable) lowest() int64 {
	if first, found := t.runs.Min(); found {
		return first.run.messages[0].Offset
	}
	return t.next
}

// earliest returns when the next message is due, or Never.
func (t *popTable) earliest() int64 {
	if first, found := t.due.Min(); found {
		return first.due
	}
	return Never
}

// runAt returns the last run whose floor is at or below an offset, or nil.
func (t *popTable) runAt(offset int64) (run *popRun) {
	t.runs.DescendLessOrEqual(runByOffset{floor: offset}, func(item runByOffset) bool {
		run = item.run
		return false
	})
	return run
}

// runAfter returns the first run whose floor is above an offset, or nil.
func (t *popTable) runAfter(offset int64) (run *popRun) {
	t.runs.AscendGreaterOrEqual(runByOffset{floor: offset + 1}, func(item runByOffset) bool {
		run = item.run
		return false
	})
	return run
}

func (t *popTable) find(offset int64) (run *popRun, i int, found bool) {
	if run = t.runAt(offset); run != nil {
		i, found = slices.BinarySearchFunc(run.messages, offset, func(m InFlight, offset int64) int { return cmp.Compare(m.Offset, offset) })
	}
	return run, i, found
}

func (t *popTable) get(offset int64) (m InFlight, found bool) {
	if run, i, found := t.find(offset); found {
		return run.messages[i], true
	}
	return m, false
}

// all yields the messages by offset.
func (t *popTable) all(yield func(InFlight) bool) {
	t.runs.Ascend(func(item runByOffset) bool {
		return !slices.ContainsFunc(item.run.messages, func(m InFlight) bool { return !yield(m) })
	})
}

// before returns the last message with a key that comes before an offset.
func (t *popTable) before(key uint64, offset int64) (earlier int64, found bool) {
	t.keys.DescendLessOrEqual(keyedOffset{key, offset - 1}, func(item keyedOffset) bool {
		earlier, found = item.offset, item.key == key
		return false
	})
	return earlier, found
}

// after returns the first message with a key that comes after an offset.
func (t *popTable) after(key uint64, offset int64) (later int64, found bool) {
	t.keys.AscendGreaterOrEqual(keyedOffset{key, offset + 1}, func(item keyedOffset) bool {
		later, found = item.offset, item.key == key
		return false
	})
	return later, found
}

// add takes a message whose offset is above all others.
func (t *popTable) add(m InFlight) {
	if m.Key != 0 {
		_, m.Behind = t.before(m.Key, m.Offset)
		t.keys.ReplaceOrInsert(keyedOffset{m.Key, m.Offset})
	}
	last, found := t.runs.Max()
	run := last.run
	if !found || len(run.messages) == maxPopRun {
		run = &popRun{floor: m.Offset, due: Never, generation: t.generation}
		t.runs.ReplaceOrInsert(runByOffset{run.floor, run})
	}
	run = t.own(run)
	run.messages = append(run.messages, m)
	t.count(&m, +1)
	if !m.Behind {
		t.setDue(run, min(run.due, m.Until))
	}
}

// update lets change alter a message that exists, but for its Offset and Key.
func (t *popTable) update(offset int64, change func(*InFlight)) {
	run, i, _ := t.find(offset)
	run = t.own(run)
	t.count(&run.messages[i], -1)
	change(&run.messages[i])
	t.count(&run.messages[i], +1)
	t.setDue(run, run.earliest())
}

// remove takes out a message that exists, and reports whether another was waiting behind it.
func (t *popTable) remove(offset int64) (unblocked bool) {
	run, i, _ := t.find(offset)
	run = t.own(run)
	m := run.messages[i]
	run.messages = slices.Delete(run.messages, i, i+1)
	t.count(&m, -1)
	t.tidy(run)
	if gone, found := t.kept.Delete(keptCopy{offset: offset}); found {
		t.keptBytes -= int64(gone.location.Size)
	}
	if m.Key == 0 {
		return false
	}
	t.keys.Delete(keyedOffset{m.Key, offset})
	follower, found := t.after(m.Key, offset)
	if found && !m.Behind {
		t.update(follower, func(m *InFlight) { m.Behind = false })
	}
	return found
}

// keep notes where the copy of a message lies.
func (t *popTable) keep(offset int64, location Location) {
	earlier, _ := t.kept.ReplaceOrInsert(keptCopy{offset, location})
	t.keptBytes += int64(location.Size) - int64(earlier.location.Size)
}

// copyOf returns the zero value for a message without a copy.
func (t *popTable) copyOf(offset int64) Location {
	kept, _ := t.kept.Get(keptCopy{offset: offset})
	return kept.location
}

func (t *popTable) count(m *InFlight, sign int64) {
	t.inFlight += sign
	if m.Receipt == 0 {
		t.undelivered += sign
	}
}

// own returns a run that may be changed.
func (t *popTable) own(run *popRun) *popRun {
	if run.generation != t.generation {
		run = &popRun{messages: slices.Clone(run.messages), floor: run.floor, due: run.due, generation: t.generation}
		t.runs.ReplaceOrInsert(runByOffset{run.floor, run})
	}
	return run
}

// tidy keeps a run that has shrunk from taking much more memory than its messages need.
func (t *popTable) tidy(run *popRun) {
	if len(run.messages) == 0 {
		t.drop(run)
		return
	}
	if len(run.messages) <= thinPopRun {
		if earlier := t.runAt(run.floor - 1); earlier.fits(run) {
			run = t.join(earlier, run)
		} else if later := t.runAfter(run.floor); later.fits(run) {
			run = t.join(run, later)
		}
	}
	if 2*len(run.messages) < cap(run.messages) {
		run.messages = slices.Clone(run.messages)
	}
	t.setDue(run, run.earliest())
}

func (t *popTable) join(earlier, later *popRun) *popRun {
	t.drop(later)
	earlier = t.own(earlier)
	earlier.messages = slices.Concat(earlier.messages, later.messages)
	return earlier
}

func (t *popTable) drop(run *popRun) {
	t.runs.Delete(runByOffset{floor: run.floor})
	t.due.Delete(runByTime{run.due, run.floor})
}

func (t *popTable) setDue(run *popRun, due int64) {
	if due == run.due {
		return
	}
	t.due.Delete(runByTime{run.due, run.floor})
	if run.due = due; due != Never {
		t.due.ReplaceOrInsert(runByTime{due, run.floor})
	}
}

// fits reports whether two runs could be one. r may be nil.
func (r *popRun) fits(other *popRun) bool {
	return r != nil && len(r.messages)+len(other.messages) <= maxPopRun
}

func (r *popRun) earliest() int64 {
	due := int64(Never)
	for i := range r.messages {
		if m := &r.messages[i]; !m.Behind {
			due = min(due, m.Until)
		}
	}
	return due
}
