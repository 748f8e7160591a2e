package raftlog

import (
	"context"

	"github.com/keelmq/keelmq/fsm"
)

// accountsMark tells one table of accounts from all earlier ones: each addition or change
// raises Newest, and a deletion lowers Count.
type accountsMark struct {
	Count  int
	Newest uint64
}

func markAccounts(replica *fsm.Replica) (mark accountsMark) {
	for _, account := range replica.Accounts().Accounts() {
		mark = accountsMark{mark.Count + 1, max(mark.Newest, account.Version)}
	}
	return mark
}

// CompareAccounts reports whether this replica has its leader's accounts, if a leader answers.
// It gives the replica a moment to catch up, and does not wait for an election.
func (g *Group) CompareAccounts() (same, answered bool) {
	if same, answered = g.compareAccounts(); same || !answered {
		return same, answered
	}
	g.CatchUp()
	same, _ = g.compareAccounts()
	return same, true
}

func (g *Group) compareAccounts() (same, answered bool) {
	v := g.View()
	if v.Leadership != nil {
		return true, true
	}
	if v.Leader == "" || v.Leader == g.Name() {
		return false, false
	}
	ctx, cancel := context.WithTimeout(g.ctx, g.timing.leaderIdle+g.timing.travel())
	defer cancel()
	var leaders accountsMark
	if err := call(ctx, &g.dialer, v.leader, msgAccounts, &struct{}{}, &leaders); err != nil {
		return false, false
	}
	return markAccounts(g.replica) == leaders, true
}
