package nemesis

import (
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/keelmq/keelmq/internal/faultfs"
	"github.com/keelmq/keelmq/jepsen-like/cluster"
	"github.com/keelmq/keelmq/jepsen-like/history"
	"github.com/keelmq/keelmq/jepsen-like/machine"
	"github.com/keelmq/keelmq/store"
)

// reserve is more than a node holds in reserve, with the harness's segments.
const reserve = 5 << 20

func spaceFaults() []Fault {
	return alone(slices.Concat(
		aimed("full-disk", Disk, fullDisk, one, leader, majority, all),
		aimed("small-disk", Disk, smallDisk, one, all)))
}

// leaveRoom shrinks the victims' disks to what they hold and so much more.
func (s *Scene) leaveRoom(victims nodes, room int64) {
	for _, n := range victims {
		s.must(n.Adjust(func(m *machine.Settings) { m.DiskSize = faultfs.Usage(n.DataDir) + room }))
	}
}

func (s *Scene) enlargeDisks(victims nodes) {
	for _, n := range victims {
		s.must(n.Adjust(func(m *machine.Settings) { m.DiskSize = 0 }))
	}
}

// fullDisk is another program that takes all or nearly all of the space.
func fullDisk(s *Scene, victims nodes) {
	room := []int64{0, 0, 64 << 10, 1 << 20}[s.Rand.IntN(4)]
	s.describe("%s, with %d bytes free", names(victims), room)
	s.leaveRoom(victims, room)
	s.onHeal(func() { s.enlargeDisks(victims) })
	s.awaitServiceOnFullDisks(victims)
	sleep(s.ctx, between(s.Rand, 300*time.Millisecond, 1500*time.Millisecond))
	s.maybeRestartWithoutRoom(victims)
}

// maybeRestartWithoutRoom half of the time kills the victims, and leaves them not a byte to start with. If
// their reserves are spent as well, a majority of them can write nothing, and owes only to be running.
func (s *Scene) maybeRestartWithoutRoom(victims nodes) {
	if s.Rand.IntN(2) == 0 {
		return
	}
	s.describe("%s, then restarted with none", s.record.Detail)
	cluster.Each(victims, (*cluster.Node).Crash)
	spent := s.Rand.IntN(3) == 0
	if spent {
		s.describe("%s and no reserve", s.record.Detail)
		for _, n := range victims {
			s.must(os.WriteFile(filepath.Join(n.DataDir, store.ReserveName), nil, 0o600))
		}
	}
	s.leaveRoom(victims, 0)
	s.release(victims)
	for _, n := range victims {
		s.Await(s.ctx, n.Name+" to start on a full disk", func() bool {
			_, err := n.Status(s.ctx)
			return err == nil
		})
	}
	if spent && len(victims) >= s.quorum() {
		sleep(s.ctx, time.Second)
		return
	}
	s.awaitServiceOnFullDisks(victims)
}

func (s *Scene) awaitServiceOnFullDisks(victims nodes) {
	if len(victims) < s.quorum() {
		s.awaitSend(s.ctx, "a send despite a minority's full disk")
		return
	}
	s.awaitOp(s.ctx, "a send to be refused for a full disk", func(op *history.Op) bool {
		return op.Kind == history.Send && namesFullDisk(op, victims)
	})
	s.awaitDraining()
}

func namesFullDisk(op *history.Op, victims nodes) bool {
	return slices.ContainsFunc(victims, func(n *cluster.Node) bool { return op.RefusedFor(history.FullDisk + n.Name) })
}

func (s *Scene) awaitDraining() {
	s.awaitOp(s.ctx, "a pull despite full disks", func(op *history.Op) bool {
		// Under retention nothing may be left to read.
		return op.Kind == history.Pull && op.Outcome == history.OK && (len(op.Messages) > 0 || s.Recorder.Expires())
	})
	if slices.Contains(s.Kinds, history.CommitOffset) {
		s.awaitOp(s.ctx, "an offset commit despite full disks", succeeded(history.CommitOffset))
	}
}

// smallDisk lets keelmq fill the disks itself. What it has accepted by then must still fit when it is delivered.
func smallDisk(s *Scene, victims nodes) {
	// A node keeps about 8 MiB free of messages. The largest disk takes more of them than that and the reserve.
	room, hoard := []int64{10 << 20, 12 << 20, 24 << 20}[s.Rand.IntN(3)], s.Clients.NewHoard(s.Rand)
	if len(victims) < s.quorum() {
		room = 1 << 20
	}
	s.describe("%s, with %d MiB free, filled by %s", names(victims), room>>20, hoard.Kind)
	s.leaveRoom(victims, room)
	s.onHeal(func() { s.enlargeDisks(victims) })
	if len(victims) < s.quorum() {
		s.Await(s.ctx, "more sends than a minority's disk holds", func() bool {
			hoard.Grow()
			return hoard.Size > room+reserve
		})
	} else {
		s.Await(s.ctx, "a send to be refused for a small disk", func() bool {
			op := hoard.Grow()
			return namesFullDisk(&op, victims)
		})
	}
	s.Await(s.ctx, "half messages to be committed despite full disks", hoard.Commit)
	s.awaitDraining()
	s.maybeRestartWithoutRoom(victims)
}
