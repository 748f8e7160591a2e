// Package disk looks after a member's disk: the space that it holds in reserve, how much
// is free, what each priority of work must leave, and whether writes still finish.
// It decides nothing about the log: the leader's ledger does that, from these figures.
package disk

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/pause"
	"github.com/keelmq/keelmq/store"
)

const (
	// Free space is measured at each Interval, and whenever the log has grown by spaceStep.
	Interval  = 100 * time.Millisecond
	spaceStep = 256 << 10
	// The space set aside for a disk that something else fills. It takes offsets
	// for a long while, and grows by extraStep for indexes, checkpoints and retention's copies.
	extraStep  = 1 << 20
	minReserve = 4 << 20
	maxReserve = 64 << 20
	// ZerosAhead is the most that an append writes beyond its entries.
	ZerosAhead = 256 << 10
)

// ReplaceHint is the advice for a data folder that is damaged beyond repair.
const ReplaceHint = "if the other members are whole, empty the folder and the node will be refilled"

// NewReserve returns fsys with a reserve that suits a segment size. Its writes wait for room until done is closed.
func NewReserve(fsys store.FS, dir string, segmentSize int64, done <-chan struct{}) *store.Reserve {
	return store.NewReserve(fsys, dir, min(segmentSize, maxReserve-minReserve)+minReserve, done)
}

// State is a member's disk at the moment when its log ended at LogEnd.
type State struct {
	LogEnd int64
	// Free is the space that anybody can take, and Reserve what the member holds besides.
	Free, Reserve int64
	// Floor is what the member must keep, to seal the entries that it has.
	Floor int64
}

// Room returns how much more the member can append.
func (d State) Room() int64 { return d.Free + d.Reserve - d.Floor }

// SealSize returns what ending a segment after an entry will write. A checkpoint holds that entry.
func SealSize(owed fsm.Liabilities, last store.Entry) int64 {
	return owed.Index + owed.Checkpoint + int64(len(last.Data))
}

// Meter keeps the reserve filled, and measures the disk under a replica.
type Meter struct {
	replica  *fsm.Replica
	log      *store.Store
	reserve  *store.Reserve
	complain func(message string, err error)
	last     atomic.Pointer[State]
}

// NewMeter takes the first measurement. complain gets faults, which recur with each one.
func NewMeter(replica *fsm.Replica, reserve *store.Reserve, complain func(message string, err error)) *Meter {
	m := &Meter{replica: replica, log: replica.Log(), reserve: reserve, complain: complain}
	m.last.Store(new(State))
	m.tend()
	return m
}

// Run tends the disk until ctx ends.
func (m *Meter) Run(ctx context.Context) {
	for pause.UntilTick(ctx, Interval) {
		m.tend()
	}
}

// Last returns the latest measurement.
func (m *Meter) Last() State { return *m.last.Load() }

// tend refills the reserve, and measures all that takes a while.
func (m *Meter) tend() {
	owed := m.replica.Liabilities()
	seal := SealSize(owed, m.log.Last())
	// In whole steps, so that the file seldom changes.
	extra := (2*seal + min(owed.Carry, maxReserve) + extraStep/2) / extraStep * extraStep
	if err := m.reserve.Fill(extra); err != nil && !errors.Is(err, errors.ErrUnsupported) {
		m.complain("cannot reserve disk space", err)
	}
	m.Measure(seal + ZerosAhead)
}

// Measure looks at the disk, for a member that must keep floor.
func (m *Meter) Measure(floor int64) State {
	last, reserve := m.log.Last(), m.reserve.Held()
	free, err := m.log.Free()
	if err != nil {
		m.complain("cannot measure the free disk space", err)
		return *m.last.Load()
	}
	// The smaller of two looks, since space that moves in or out of the reserve must not count twice.
	d := State{LogEnd: last.End(), Free: free, Reserve: min(reserve, m.reserve.Held()), Floor: floor}
	m.last.Store(&d)
	return d
}

// Now measures only if the last measurement is too far behind the log.
func (m *Meter) Now() State {
	d, last := *m.last.Load(), m.log.Last()
	grown := last.End() - d.LogEnd
	if grown < 0 || grown > spaceStep {
		return m.Measure(d.Floor)
	}
	d.LogEnd, d.Free = last.End(), d.Free-grown
	return d
}
