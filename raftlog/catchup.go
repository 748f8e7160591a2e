package raftlog

import (
	"context"

	"github.com/hashicorp/raft"
)

// CatchUp waits until this replica has applied the entry that the leader's
// Options.CatchUpTo names. If the leader cannot tell in time, it just returns.
func (g *Group) CatchUp() {
	ctx, cancel := context.WithTimeout(g.ctx, g.timing.leaderIdle+g.timing.travel())
	defer cancel()
	index := make(chan uint64, 1)
	var goal uint64
	for asking := true; asking; {
		v := g.View()
		if v.Leadership != nil {
			return
		}
		if v.Leader != "" && v.role != raft.Leader {
			go func() {
				var answer uint64
				_ = call(ctx, &g.dialer, v.leader, msgCatchUp, &v.Term, &answer) // zero is the best that is known
				select {
				case index <- answer:
				default:
				}
			}()
		}
		select {
		case goal = <-index:
			asking = false
		case <-v.changed:
		case <-ctx.Done():
			return
		}
	}
	for changed := g.replica.Changed(); g.replica.Applied() < goal; changed = g.replica.Changed() {
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

func (g *Group) catchUpGoal(term *uint64) (uint64, error) {
	leadership := g.views.awaitLeadership(g.ctx, *term)
	if leadership == nil {
		return 0, ErrNotProposed
	}
	if g.opts.CatchUpTo == nil {
		return g.replica.Applied(), nil
	}
	return g.opts.CatchUpTo(g.replica), nil
}
