package nemesis

import (
	"context"
	"slices"
	"time"

	"github.com/keelmq/keelmq/jepsen-like/cluster"
	"github.com/keelmq/keelmq/remoting"
)

func processFaults() []Fault {
	return slices.Concat(
		aimed("kill", Process, kill, one, leader, majority, all),
		aimed("freeze", Process, freeze, one, leader, majority, all),
		aimed("kill-in-recovery", Process, killInRecovery, leader, all),
		alone(aimed("restart", Process, restart, one, leader)), // a frozen node cannot stop cleanly
		[]Fault{
			{Name: "transfer", Family: Process, Tolerated: true, Inject: transfer},
			{Name: "crash-clients", Family: Process, Tolerated: true, Inject: func(s *Scene) {
				s.describe("all")
				s.Clients.CrashClients()
			}},
		})
}

func kill(s *Scene, victims nodes) {
	cluster.Each(victims, (*cluster.Node).Crash)
	s.onHeal(func() { s.release(victims) })
}

func (s *Scene) release(victims nodes) {
	for _, n := range victims {
		s.must(n.Release())
	}
}

// killInRecovery kills again while the nodes are opening their folders, electing or catching up.
func killInRecovery(s *Scene, victims nodes) {
	for range 1 + s.Rand.IntN(3) {
		cluster.Each(victims, (*cluster.Node).Crash)
		s.release(victims)
		sleep(s.ctx, between(s.Rand, 5*time.Millisecond, 250*time.Millisecond))
	}
	kill(s, victims)
}

func freeze(s *Scene, victims nodes) {
	// Only a dead process refuses these signals.
	victims = slices.DeleteFunc(victims, func(n *cluster.Node) bool { return n.Freeze() != nil })
	s.describe("%s", names(victims))
	s.onHeal(func() { cluster.Each(victims, func(n *cluster.Node) { _ = n.Thaw() }) })
}

func restart(s *Scene, victims nodes) {
	cluster.Each(victims, func(n *cluster.Node) { n.Terminate(s.ctx) })
	s.onHeal(func() { s.release(victims) })
}

func transfer(s *Scene) {
	order := s.leaderFirst()
	if s.handOver(order[0], order[1]) {
		s.describe("%s to %s", order[0].Name, order[1].Name)
	}
}

// handOver reports whether it could ask. It does not wait for the result, so that the next fault can strike
// in the middle.
func (s *Scene) handOver(from, to *cluster.Node) bool {
	ctx, cancel := context.WithTimeout(s.ctx, time.Second)
	defer cancel()
	conn, err := remoting.Dial(ctx, from.BrokerAddr, nil)
	if err != nil {
		return false
	}
	s.onHeal(conn.Close)
	_, err = conn.Go(remoting.NewCommand(remoting.TransferLeader, remoting.TransferHeader{To: to.Name}.Fields()...), func(*remoting.Command, error) {})
	return err == nil
}
