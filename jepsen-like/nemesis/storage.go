package nemesis

import (
	"slices"
	"time"

	"github.com/keelmq/keelmq/jepsen-like/cluster"
)

func storageFaults() []Fault {
	// A group survives only so many lost copies.
	return alone(slices.Concat(
		aimed("wipe", Storage, wipe, one, leader),
		aimed("rollback", Storage, rollback, one, leader),
		aimed("damage", Storage, damageSealed, leader, all),
		aimed("damage-open", Storage, damageOpen, one),
		[]Fault{
			{Name: "wipe-and-kill", Family: Storage, Inject: wipeAndKill},
			{Name: "wipe-witness", Family: Storage, Inject: wipeWitness},
			{Name: "rollback-witness", Family: Storage, Inject: rollbackWitness},
			{Name: "shrink", Family: Storage, Inject: shrink},
		}))
}

func (s *Scene) erase(n *cluster.Node) {
	n.Crash()
	s.must(n.Wipe())
	s.must(n.Machine.Flush())
}

func wipe(s *Scene, victims nodes) {
	s.erase(victims[0])
	s.onHeal(func() { s.release(victims) })
}

// wipeAndKill interrupts the replacement.
func wipeAndKill(s *Scene) {
	victim := s.shuffled()[:1]
	s.describe("%s", names(victim))
	s.erase(victim[0])
	s.release(victim)
	sleep(s.ctx, between(s.Rand, 20*time.Millisecond, 400*time.Millisecond))
	killInRecovery(s, victim)
}

func wipeWitness(s *Scene) { forgetWitness(s, s.leaderFirst(), s.erase) }

// forgetWitness lets a bare majority acknowledge sends, makes one of it forget them, and leaves that one with
// the nodes that missed them. Together they are a majority by name, and must not elect anyone.
// order starts with the leader. forget leaves the node down.
func forgetWitness(s *Scene, order nodes, forget func(*cluster.Node)) {
	holders, witness, behind := order[:s.quorum()-1], order[s.quorum()-1], order[s.quorum():]
	s.describe("%s, left with %s", witness.Name, names(behind))

	first := s.around(behind)
	lift := s.Cluster.Network.Impose(first...)
	s.awaitSend(s.ctx, "a send despite a lost minority")
	sleep(s.ctx, 200*time.Millisecond)

	isolate(s, holders)
	forget(witness)
	s.dropHeld(append(first, s.around(holders)...))
	lift()
	s.must(witness.Release())
	sleep(s.ctx, 2*time.Second)
}
