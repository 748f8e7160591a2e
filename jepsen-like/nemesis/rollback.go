package nemesis

import (
	"os"
	"time"

	"github.com/keelmq/keelmq/jepsen-like/cluster"
	"github.com/keelmq/keelmq/jepsen-like/history"
)

// hearsay is how long every member may need to learn how far another has come.
const hearsay = time.Second

func snapshotDir(n *cluster.Node) string { return n.DataDir + ".snapshot" }

// snapshot copies a running node's folder as of one moment, and lets the node get ahead of the copy.
func (s *Scene) snapshot(n *cluster.Node) {
	s.must(n.Freeze())
	time.Sleep(20 * time.Millisecond) // for its last system calls to end
	s.must(os.CopyFS(snapshotDir(n), os.DirFS(n.DataDir)))
	s.must(n.Thaw())
	s.awaitSend(s.ctx, "a send after a snapshot")
	s.AwaitWhole(s.ctx)
	sleep(s.ctx, hearsay)
}

// restore kills a node and puts its snapshot in place of its folder.
func (s *Scene) restore(n *cluster.Node) {
	s.erase(n)
	s.must(os.Rename(snapshotDir(n), n.DataDir))
	s.Recorder.With(func(h *history.History) { h.RolledBack = append(h.RolledBack, n.Name) })
}

func rollback(s *Scene, victims nodes) {
	s.snapshot(victims[0])
	s.restore(victims[0])
	s.onHeal(func() { s.release(victims) })
}

// rollbackWitness leaves it to followers to notice, which have seen the node ahead of its snapshot.
func rollbackWitness(s *Scene) {
	order := s.leaderFirst()
	s.snapshot(order[s.quorum()-1])
	forgetWitness(s, order, s.restore)
}
