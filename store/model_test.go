package store_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/keelmq/keelmq/internal/faultfs"
	"github.com/keelmq/keelmq/store"
)

// machine drives a store, and knows what it must hold after any crash.
type machine struct {
	dir string
	fs  *faultfs.FS
	s   *store.Store

	// log is every entry from index 1 on, also those that were dropped.
	log  []store.Entry
	term uint64
	// durable entries must survive, committed ones must never be truncated, and
	// the marker must know at least those up to marked.
	durable, committed, marked uint64
	first                      uint64 // the base
	unsealed                   uint64 // where the oldest unsealed segment starts
}

func (m *machine) last() uint64 { return uint64(len(m.log)) }

// place gives entries the positions that the format prescribes, and adds them to log.
func place(log []store.Entry, entries ...store.Entry) []store.Entry {
	for _, e := range entries {
		e.Position = entryHeader
		if len(log) > 0 {
			e.Position += log[len(log)-1].End()
		}
		if e.StartsSegment = e.StartsSegment || e.Index == 1; e.StartsSegment {
			e.Position += segmentHeader
		}
		log = append(log, e)
	}
	return log
}

func (m *machine) draw(t *rapid.T, after uint64) []store.Entry {
	entries := make([]store.Entry, rapid.IntRange(1, 4).Draw(t, "count"))
	for i := range entries {
		index := after + 1 + uint64(i)
		size := rapid.SampledFrom([]int{0, 1, 40, 700, 5000}).Draw(t, "size")
		entries[i] = store.Entry{
			Index: index, Term: m.term, Kind: uint8(index % 3), Data: filler(index, m.term, size),
			StartsSegment: index == m.unsealed || rapid.IntRange(0, 2).Draw(t, "roll") == 0,
		}
	}
	return entries
}

// starts returns where the segments from one on start.
func (m *machine) starts(from uint64) (starts []uint64) {
	for _, e := range m.log[from-1:] {
		if e.StartsSegment {
			starts = append(starts, e.Index)
		}
	}
	return starts
}

func (m *machine) segment(first uint64) store.Segment {
	return store.Segment{First: first, Position: m.log[first-1].Position - entryHeader - segmentHeader}
}

// do runs one operation, now and then with a power loss inside it, and reports
// whether it finished. A loss that does not strike here strikes a later operation.
func (m *machine) do(t *rapid.T, operation func() error) bool {
	if rapid.IntRange(0, 3).Draw(t, "arm") == 0 {
		m.fs.PowerLossAt(rapid.IntRange(1, 14).Draw(t, "at"), rapid.Uint64().Draw(t, "seed"))
	}
	err := operation()
	if m.fs.Down() {
		require.ErrorIs(t, err, faultfs.ErrDown, "a lost write must be reported")
		return false
	}
	require.NoError(t, err)
	return true
}

// reopen recovers, through any further power losses, and checks the log against
// the model. settle lets an unfinished operation see which way it went.
func (m *machine) reopen(t *rapid.T, settle func()) {
	var checkpoint *store.Checkpoint
	for opened := false; !opened; {
		m.fs = m.fs.Restart()
		if m.s != nil {
			_ = m.s.Close() // its file system is down
		}
		opened = m.do(t, func() (err error) {
			m.s, checkpoint, err = store.Open(m.fs, m.dir)
			return err
		})
	}
	if settle != nil {
		settle()
	}
	last := m.s.Last().Index
	require.GreaterOrEqual(t, last, m.durable, "a durable entry is lost")
	require.LessOrEqual(t, last, m.last())
	require.Equal(t, last, m.s.Synced())
	m.log, m.durable = m.log[:last], last
	require.GreaterOrEqual(t, m.s.Committed(), m.marked)
	require.LessOrEqual(t, m.s.Committed(), m.committed)

	next := uint64(1)
	if checkpoint != nil {
		next = checkpoint.Last.Index + 1
		require.Equal(t, stateAt(next), checkpoint.State)
	}
	require.GreaterOrEqual(t, next, m.unsealed, "a finished seal is lost")
	m.unsealed = next
}

func stateAt(next uint64) []byte { return fmt.Appendf(nil, "state before %d", next) }

func (m *machine) Append(t *rapid.T) {
	entries := m.draw(t, m.last())
	m.log = place(m.log, entries...)
	if !m.do(t, func() error { return m.s.Append(entries) }) {
		m.reopen(t, nil)
	}
}

func (m *machine) Sync(t *rapid.T) {
	index := rapid.Uint64Range(0, m.last()+1).Draw(t, "index")
	if m.do(t, func() error { return m.s.Sync(index) }) {
		m.durable = max(m.durable, min(index, m.last()))
	} else {
		m.reopen(t, nil)
	}
}

func (m *machine) Commit(t *rapid.T) {
	m.committed = rapid.Uint64Range(m.committed, m.last()).Draw(t, "index")
	if m.do(t, func() error { return errors.Join(m.s.Sync(m.committed), m.s.Mark(m.committed)) }) {
		m.durable, m.marked = max(m.durable, m.committed), m.committed
	} else {
		m.reopen(t, nil)
		m.committed = min(m.committed, m.last())
	}
}

func (m *machine) Truncate(t *rapid.T) {
	from := rapid.Uint64Range(m.committed+1, m.last()+1).Draw(t, "from")
	cuts := from <= m.last()
	m.term, m.durable = m.term+1, min(m.durable, from-1)
	if !m.do(t, func() error { return m.s.Truncate(from) }) {
		m.reopen(t, nil)
	} else if m.log = m.log[:from-1]; cuts {
		m.durable = m.last()
	}
}

// Seal indexes every entry as a message of queue 1, whose offset is its index.
func (m *machine) Seal(t *rapid.T) {
	starts := m.starts(m.unsealed)
	if len(starts) < 2 || starts[1] > min(m.committed, m.s.Synced()) {
		t.Skip("no segment is full and committed")
	}
	next, run := starts[1], &store.Run{First: int64(m.unsealed)}
	index := store.NewOpenIndex(m.segment(m.unsealed))
	index.Runs[1] = run
	for _, e := range m.log[m.unsealed-1 : next-1] {
		run.Slots = append(run.Slots, store.Slot{Position: e.Position, Size: uint32(len(e.Data))})
	}
	last, err := m.s.Entry(next - 1)
	require.NoError(t, err)
	checkpoint := &store.Checkpoint{Last: last, Segments: append(m.s.Sealed(), index.Segment), State: stateAt(next)}
	if m.do(t, func() error { return m.s.Seal(index, checkpoint) }) {
		m.unsealed = next
	} else {
		m.reopen(t, nil)
	}
}

func (m *machine) Drop(t *rapid.T) {
	sealed := slices.DeleteFunc(m.starts(m.first), func(first uint64) bool { return first > m.unsealed })
	if len(sealed) == 0 {
		t.Skip("the log is empty")
	}
	first := rapid.SampledFrom(sealed).Draw(t, "first")
	if m.do(t, func() error { return m.s.DropBefore(first) }) {
		m.first = first
		return
	}
	m.reopen(t, func() {
		if m.s.First() == first {
			m.first = first
		}
	})
}

// Reset installs the checkpoint of a leader whose log forks above the committed index.
func (m *machine) Reset(t *rapid.T) {
	m.term++
	shared := rapid.Uint64Range(m.committed, m.last()).Draw(t, "shared")
	theirs := place(slices.Clone(m.log[:shared]), m.draw(t, shared)...)
	first := uint64(len(theirs)) + 1
	checkpoint := &store.Checkpoint{Last: lastOf(t, theirs), State: stateAt(first)}
	m.durable = min(m.durable, first-2)
	adopt := func() {
		m.log, m.first, m.unsealed = theirs, first, first
		m.durable, m.committed, m.marked = first-1, first-1, first-1
	}
	if m.do(t, func() error { return m.s.Reset(checkpoint) }) {
		adopt()
		return
	}
	m.reopen(t, func() {
		if m.s.First() == first {
			adopt()
		}
	})
}

// lastOf returns the last of entries as a store that holds them all has it.
func lastOf(t require.TestingT, entries []store.Entry) store.Entry {
	dir, err := os.MkdirTemp("", "store-")
	require.NoError(t, err)
	defer os.RemoveAll(dir)
	s, _, err := store.Open(faultfs.New(), dir)
	require.NoError(t, err)
	defer s.Close()
	require.NoError(t, s.Append(slices.Clone(entries)))
	return s.Last()
}

// Kill loses nothing that was written, synced or not.
func (m *machine) Kill(t *rapid.T) {
	written := m.last()
	m.fs = m.fs.Restart()
	s, _, err := store.Open(m.fs, m.dir)
	require.NoError(t, err)
	require.Equal(t, written, s.Last().Index)
	require.NoError(t, s.Close())
	m.durable = written
	m.reopen(t, nil)
}

func (m *machine) PowerLoss(t *rapid.T) {
	require.NoError(t, m.fs.PowerLoss(rapid.Uint64().Draw(t, "seed")))
	// What a crash leaves is not damage, to the offline check either.
	folder, err := store.OpenFolder(store.OS{}, m.dir)
	require.NoError(t, err)
	faults, err := folder.Check(nil, nil)
	require.NoError(t, err)
	require.Empty(t, faults)
	from, err := folder.CheckpointBefore(math.MaxUint64)
	require.NoError(t, err)
	var walked uint64
	if from != nil {
		walked = from.Last.Index
	}
	require.NoError(t, folder.Walk(from, func(e *store.Entry) error {
		walked = e.Index
		return nil
	}))
	m.reopen(t, nil)
	require.Equal(t, walked, m.last(), "the offline walk and Open disagree")
}

// Check reads everything back, by index, by position and through the sealed indexes.
func (m *machine) Check(t *rapid.T) {
	require.Equal(t, m.first, m.s.First())
	require.Equal(t, m.last(), m.s.Last().Index)
	require.GreaterOrEqual(t, m.s.Synced(), m.durable)
	reader := m.s.Reader()
	for index := max(m.first-1, 1); index <= m.last(); {
		entries, err := m.s.Entries(index, 2000)
		require.NoError(t, err)
		for _, got := range entries {
			want := m.log[index-1]
			if got.Index != index || got.Term != want.Term || got.Kind != want.Kind || got.Position != want.Position || !bytes.Equal(got.Data, want.Data) {
				t.Fatalf("entry %d is %+v, not %+v", index, got, want)
			}
			if index++; got.Index < m.first || len(want.Data) == 0 {
				continue
			}
			if data, err := reader.Read(want.Position, len(want.Data)); err != nil || !bytes.Equal(data, want.Data) {
				t.Fatalf("entry %d differs at its position: %v", got.Index, err)
			}
		}
	}
	for _, outside := range []uint64{0, max(m.first, 2) - 2, m.last() + 1} {
		_, err := m.s.Entry(outside)
		require.ErrorIs(t, err, store.ErrNotFound, "entry %d", outside)
	}
	for index := m.first; index < m.unsealed; index++ {
		slots, err := m.s.Slots(1, int64(index), 1)
		if err != nil || slots[0].Position != m.log[index-1].Position {
			t.Fatalf("offset %d has slots %v: %v", index, slots, err)
		}
	}
}

func TestStoreFollowsModel(t *testing.T) {
	checkInNewDir(t, func(t *rapid.T, dir string) {
		m := &machine{dir: dir, fs: faultfs.New(), term: 1, first: 1, unsealed: 1}
		m.reopen(t, nil)
		defer func() { _ = m.s.Close() }()
		t.Repeat(map[string]func(*rapid.T){
			"": m.Check, "append": m.Append, "append more": m.Append, "sync": m.Sync, "commit": m.Commit, "commit more": m.Commit,
			"truncate": m.Truncate, "seal": m.Seal, "seal more": m.Seal, "drop": m.Drop, "reset": m.Reset,
			"kill": m.Kill, "restart": func(t *rapid.T) { m.reopen(t, nil) }, "power loss": m.PowerLoss,
		})
	})
}
