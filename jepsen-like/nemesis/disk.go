package nemesis

import (
	"slices"
	"syscall"
	"time"

	"github.com/keelmq/keelmq/internal/faultfs"
	"github.com/keelmq/keelmq/jepsen-like/cluster"
	"github.com/keelmq/keelmq/jepsen-like/machine"
)

func diskFaults() []Fault {
	return slices.Concat(
		aimed("power-loss", Disk, powerLoss, one, leader, majority, all),
		aimed("power-loss-in-recovery", Disk, powerLossInRecovery, majority, all),
		aimed("io-error", Disk, ioError, one, leader, all),
		aimed("slow-disk", Disk, slowDisk, leader, all),
		aimed("hung-disk", Disk, hungDisk, one, leader),
		alone([]Fault{
			{Name: "power-loss-at-first-start", Family: Disk, Inject: powerLossAtFirstStart},
			{Name: "power-loss-witnesses", Family: Disk, Inject: powerLossAtWitnesses},
		}))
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
	s.cutPower(victims)
	s.onHeal(func() { s.release(victims) })
}

// powerLossAtWitnesses leaves the followers to go on from what they had synced, without the leader's copy.
func powerLossAtWitnesses(s *Scene) {
	order := s.leaderFirst()
	s.describe("%s", names(order[1:]))
	s.cutPower(order[1:])
	isolate(s, order[:1])
	s.release(order[1:])
	sleep(s.ctx, 1500*time.Millisecond)
}

func (s *Scene) cutPower(victims nodes) {
	s.crashUnsynced(victims)
	for _, n := range victims {
		s.must(n.Machine.LosePower(s.Rand.Uint64()))
		if s.Rand.IntN(2) == 0 {
			s.must(n.Machine.TearVote(s.Rand))
			s.describe("%s; %s in a write to raft.db", s.record.Detail, n.Name)
		}
	}
}

// powerLossAtFirstStart replaces a node, which loses power while it makes its raft.db.
func powerLossAtFirstStart(s *Scene) {
	victim := s.shuffled()[:1]
	s.describe("%s", names(victim))
	wipe(s, victim)
	s.must(victim[0].Machine.TearFirstVotes(s.Rand))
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
