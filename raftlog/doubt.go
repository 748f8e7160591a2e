package raftlog

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/keelmq/keelmq/internal/pause"
	"github.com/keelmq/keelmq/store"
)

// A node that has cut off entries which may have been acknowledged is in doubt. It
// votes as if it still had them: only for a log that goes as far, and so not for
// itself. The doubt ends when a leader has brought its log that far, or past it.
//
// A power loss can leave every node in doubt, over entries that none has whole. So
// once all voters have told how far their logs go, the longest is enough: whatever
// was committed is in it, if it is anywhere.

var errInDoubt = errors.New("it has cut off entries that it may have acknowledged, and votes only for a log that has them")

// doubt knows which logs may get this node's vote.
type doubt struct {
	votes *votes
	log   *store.Store
	// longestLog is the voters' longest, once a node in doubt has heard from all.
	longestLog atomic.Pointer[store.Reach]
}

// neededLog returns how far a log must go to make up for what this node has cut off.
func (d *doubt) neededLog() store.Reach {
	needed := d.votes.current().reached
	if longest := d.longestLog.Load(); longest != nil && longest.Compare(needed) < 0 {
		needed = *longest
	}
	if d.log.Last().Reach().Compare(needed) >= 0 {
		return store.Reach{} // Raft's own rule covers it
	}
	return needed
}

// check returns errInDoubt if a candidate's log is too short for this node's vote.
func (d *doubt) check(candidate store.Reach) error {
	if candidate.Compare(d.neededLog()) < 0 {
		return errInDoubt
	}
	return nil
}

func (d *doubt) lasts() bool { return d.neededLog() != store.Reach{} }

// beforeCut makes the doubt durable while its cause can still be seen.
func (g *Group) beforeCut(cut store.Cut) error {
	if cut.Reach.Index == 0 {
		g.logger.Warn("the log ends in what looks like a write torn by a crash: cutting it off", "kept in", cut.Kept)
		return nil
	}
	g.logger.Warn("the end of the log is torn or damaged: cutting it off; in a group, the node votes only for a log that has those entries",
		"up to", cut.Reach.Index, "kept in", cut.Kept)
	return g.votes.noteReach(cut.Reach)
}

// resolveDoubt asks the voters for their logs until all answer, or the doubt has ended.
func (g *Group) resolveDoubt() {
	for g.doubt.lasts() && g.ctx.Err() == nil {
		longest, err := g.findLongestLog()
		if err == nil {
			g.doubt.longestLog.Store(&longest)
			return
		}
		if g.View().Leader == "" {
			g.complain("waiting for a member that may have the entries that were cut off", err)
		}
		pause.For(g.ctx, redialInterval)
	}
}

func (g *Group) findLongestLog() (store.Reach, error) {
	ctx, cancel := context.WithTimeout(g.ctx, g.timing.settleTime())
	defer cancel()
	voters, longest := g.config.voters(), g.log.Last().Reach()
	if len(voters) == 0 {
		return longest, errors.New("the members are not known yet")
	}
	logs, errs := make([]store.Reach, len(voters)), make([]error, len(voters))
	var asked sync.WaitGroup
	for i, voter := range voters {
		if voter.ID != g.self.id() {
			asked.Go(func() { errs[i] = call(ctx, &g.dialer, voter, msgReach, &struct{}{}, &logs[i]) })
		}
	}
	asked.Wait()
	for _, log := range logs {
		if log.Compare(longest) > 0 {
			longest = log
		}
	}
	return longest, errors.Join(errs...)
}
