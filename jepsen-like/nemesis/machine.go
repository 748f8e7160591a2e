package nemesis

import (
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/keelmq/keelmq/internal/faultfs"
	"github.com/keelmq/keelmq/jepsen-like/cluster"
	"github.com/keelmq/keelmq/jepsen-like/history"
	"github.com/keelmq/keelmq/jepsen-like/machine"
)

func machineFaults() []Fault {
	return slices.Concat(
		aimed("power-loss", Disk, powerLoss, one, leader, majority, all),
		aimed("power-loss-in-recovery", Disk, powerLossInRecovery, majority, all),
		aimed("io-error", Disk, ioError, one, leader, all),
		aimed("slow-disk", Disk, slowDisk, leader, all),
		aimed("hung-disk", Disk, hungDisk, one, leader),
		alone([]Fault{{Name: "full-disk", Family: Disk, Inject: fullDisk}}),
		aimed("clock-jump", Clock, clockJump, one, leader, all))
}

func (s *Scene) setDisks(victims nodes, faults faultfs.Faults) {
	for _, n := range victims {
		s.must(n.Adjust(func(m *machine.Settings) { m.Disk = faults }))
	}
}

func (s *Scene) impairDisks(victims nodes, faults faultfs.Faults) {
	s.setDisks(victims, faults)
	s.onHeal(func() { s.setDisks(victims, faultfs.Faults{}) })
}

// crashUnsynced slows syncs first, or a light load would rarely have anything unsynced.
func (s *Scene) crashUnsynced(victims nodes) {
	s.setDisks(victims, faultfs.Faults{On: faultfs.Sync, Delay: between(s.Rand, 10*time.Millisecond, 150*time.Millisecond)})
	sleep(s.ctx, between(s.Rand, 50*time.Millisecond, 250*time.Millisecond))
	cluster.Each(victims, (*cluster.Node).Crash)
	s.setDisks(victims, faultfs.Faults{})
}

func powerLoss(s *Scene, victims nodes) {
	s.crashUnsynced(victims)
	for _, n := range victims {
		s.must(n.Machine.LosePower(s.Rand.Uint64()))
	}
	s.onHeal(func() { s.release(victims) })
}

// powerLossInRecovery catches a node that takes what it finds after kill -9 to be durable.
func powerLossInRecovery(s *Scene, victims nodes) {
	s.crashUnsynced(victims)
	s.release(victims)
	sleep(s.ctx, between(s.Rand, 0, 400*time.Millisecond))
	powerLoss(s, victims)
}

func ioError(s *Scene, victims nodes) {
	kind := []struct {
		name string
		on   faultfs.Op
	}{
		{"writes", faultfs.Write}, {"syncs", faultfs.Sync}, {"all changes", faultfs.Changes},
		{"creations, renames and removals", faultfs.Name},
	}[s.Rand.IntN(4)]
	errno := []syscall.Errno{syscall.EIO, syscall.EIO, syscall.ENOSPC}[s.Rand.IntN(3)]
	s.describe("%s, on %s: %v", names(victims), kind.name, errno)
	s.impairDisks(victims, faultfs.Faults{On: kind.on, Err: errno})
}

func slowDisk(s *Scene, victims nodes) {
	by := between(s.Rand, 10*time.Millisecond, 200*time.Millisecond).Round(time.Millisecond)
	s.describe("%s, %v a sync", names(victims), by)
	s.impairDisks(victims, faultfs.Faults{On: faultfs.Sync, Delay: by})
}

func hungDisk(s *Scene, victims nodes) {
	s.impairDisks(victims, faultfs.Faults{On: []faultfs.Op{faultfs.Sync, faultfs.Changes | faultfs.Read}[s.Rand.IntN(2)], Hang: true})
}

// fullDisk leaves one node too little room for messages. Sends must be refused with that reason, while
// other writes go on.
func fullDisk(s *Scene) {
	victim := s.shuffled()[:1]
	s.describe("%s", names(victim))
	s.impairDisks(victim, faultfs.Faults{Free: new(int64(1 << 20))})
	s.awaitOp(s.ctx, "a send to be refused for the full disk", func(op *history.Op) bool {
		return op.Kind == history.Send && op.Outcome == history.Failed && strings.Contains(op.Error, "disk of "+victim[0].Name)
	})
	s.awaitOp(s.ctx, "a pull despite the full disk", succeeded(history.Pull))
	if slices.Contains(s.Kinds, history.CommitOffset) {
		s.awaitOp(s.ctx, "an offset commit despite the full disk", succeeded(history.CommitOffset))
	}
}

// clockJump moves clocks, and healing moves them back: so every one jumps both ways.
func clockJump(s *Scene, victims nodes) {
	by := between(s.Rand, -s.MaxClockJump, s.MaxClockJump).Round(time.Millisecond)
	s.record.ClockJump = by
	s.describe("%s by %v", names(victims), by)
	set := func(offset time.Duration) {
		for _, n := range victims {
			s.must(n.Adjust(func(m *machine.Settings) { m.ClockOffset = offset }))
		}
	}
	set(by)
	s.onHeal(func() { set(0) })
}
