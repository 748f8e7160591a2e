package nemesis

import (
	"slices"
	"time"

	"github.com/keelmq/keelmq/jepsen-like/cluster"
	"github.com/keelmq/keelmq/jepsen-like/history"
	"github.com/keelmq/keelmq/jepsen-like/machine"
)

// A long jump passes the default retention of three days.
const shortJump, leastLongJump, mostLongJump = 2 * time.Second, 4 * 24 * time.Hour, 10 * 24 * time.Hour

func clockFaults() []Fault {
	return slices.Concat(
		aimed("clock-jump", Clock, clockJump, one, leader, all),
		aimed("clock-reboot", Clock, clockReboot, one, all),
		[]Fault{
			{Name: "clock-takes-lead", Family: Clock, Tolerated: true, Inject: clockTakesLead},
			{Name: "clocks-behind", Family: Clock, Alone: true, Inject: clocksBehind},
		})
}

// SetClocks puts the nodes' wall clocks that far from the true time.
func SetClocks(some nodes, offset time.Duration) error {
	for _, n := range some {
		if err := n.Adjust(func(m *machine.Settings) { m.ClockOffset = offset }); err != nil {
			return err
		}
	}
	return nil
}

// moveClocks moves clocks, and healing moves them back: so every one jumps both ways.
func (s *Scene) moveClocks(victims nodes, by time.Duration) {
	by = by.Round(time.Millisecond)
	s.describe("%s by %v", names(victims), by)
	s.must(SetClocks(victims, by))
	s.onHeal(func() { s.must(SetClocks(victims, 0)) })
}

func (s *Scene) longJump() time.Duration { return between(s.Rand, leastLongJump, mostLongJump) }

func clockJump(s *Scene, victims nodes) {
	jumps := []time.Duration{s.longJump(), s.longJump(), -s.longJump(), between(s.Rand, -shortJump, shortJump)}
	s.moveClocks(victims, jumps[s.Rand.IntN(len(jumps))])
	// Long enough for retention and the timers to look at the time.
	sleep(s.ctx, 300*time.Millisecond)
}

// clockReboot is a machine that starts with a wrong clock. On all of them, it is also days of downtime.
func clockReboot(s *Scene, victims nodes) {
	cluster.Each(victims, (*cluster.Node).Crash)
	clockJump(s, victims)
	s.release(victims)
	sleep(s.ctx, time.Second)
}

// clockTakesLead hands the leadership to a follower with a wrong clock.
func clockTakesLead(s *Scene) {
	order := s.leaderFirst()
	clockJump(s, order[1:2])
	s.handOver(order[0], order[1])
	sleep(s.ctx, 500*time.Millisecond)
}

// clocksBehind keeps all clocks in the past until retention, if it goes by age in this run, has taken more.
func clocksBehind(s *Scene) {
	s.moveClocks(s.Cluster.Nodes, -s.longJump())
	if s.Recorder.Retention == 0 {
		return
	}
	queueOf := func(op *history.Op) history.QueueID { return history.QueueID{Topic: op.Topic, Queue: op.Queue} }
	minimum := map[history.QueueID]int64{}
	sleep(s.ctx, time.Second) // for what was dropped before to be seen
	s.Recorder.With(func(h *history.History) {
		for op := range h.Of(history.Pull) {
			minimum[queueOf(op)] = max(minimum[queueOf(op)], op.Min)
		}
	})
	s.awaitOp(s.ctx, "retention to go on while the clocks are behind", func(op *history.Op) bool {
		return op.Kind == history.Pull && op.Min > minimum[queueOf(op)]
	})
}
