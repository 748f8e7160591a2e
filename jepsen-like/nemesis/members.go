package nemesis

import (
	"context"
	"strings"
	"time"

	"github.com/keelmq/keelmq/jepsen-like/cluster"
	"github.com/keelmq/keelmq/remoting"
)

// shrink removes some members, down to a single one, and healing adds them again: wiped or not, and some
// first as replicas that do not vote. The leader may be killed in the middle of a change.
func shrink(s *Scene) {
	leaving := s.shuffled()[:1+s.Rand.IntN(len(s.Cluster.Nodes)-1)]
	s.describe("without %s", names(leaving))
	for _, n := range leaving {
		s.change("the removal of "+n.Name, "no member named", func(*cluster.Node) *remoting.Command {
			return remoting.NewCommand(remoting.RemoveMember, remoting.NameHeader{Name: n.Name}.Fields()...)
		})
	}
	s.onHeal(func() {
		for _, n := range leaving {
			if s.Rand.IntN(2) == 0 {
				s.erase(n)
				s.must(n.Release())
			}
			if s.Rand.IntN(3) == 0 {
				s.add(n, true)
			}
			s.add(n, false)
		}
	})
}

func (s *Scene) add(n *cluster.Node, observer bool) {
	s.change("the addition of "+n.Name, "", func(leader *cluster.Node) *remoting.Command {
		// The node's own address could lead the group round the proxies.
		return remoting.NewCommand(remoting.AddMember, remoting.AddMemberHeader{Name: n.Name, Addr: s.Cluster.PeerAddr(leader, n), Observer: observer}.Fields()...)
	})
}

// change repeats a request until it succeeds, or is refused with words that show that an earlier try did.
func (s *Scene) change(what, alreadyDone string, request func(leader *cluster.Node) *remoting.Command) {
	killAfter := time.Duration(-1)
	if s.Rand.IntN(4) == 0 {
		killAfter = between(s.Rand, 0, 5*time.Millisecond)
	}
	s.Await(s.ctx, what, func() bool {
		// Long enough for any answer, so that no request is left behind to undo a later one.
		ctx, cancel := context.WithTimeout(s.ctx, Patience/2)
		defer cancel()
		leader := s.Cluster.Leader()
		conn, err := remoting.Dial(ctx, leader.BrokerAddr, nil)
		if err != nil {
			return false
		}
		defer conn.Close()
		if delay := killAfter; delay >= 0 {
			killAfter = -1
			killed := make(chan struct{})
			time.AfterFunc(delay, func() { leader.Crash(); close(killed) })
			defer func() { <-killed; s.must(leader.Release()) }()
		}
		reply, err := conn.Call(ctx, request(leader))
		return err == nil && (reply.Code == remoting.Success || alreadyDone != "" && strings.Contains(reply.Remark, alreadyDone))
	})
}
