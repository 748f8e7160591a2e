package raftlog

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/hashicorp/raft"

	"github.com/keelmq/keelmq/store"
)

const (
	minPollPause = time.Millisecond
	// stragglerWait is how long a poll that a majority has answered first waits for
	// the rest, who may have a longer log, or be frozen.
	stragglerWait = 10 * time.Millisecond
)

// opinion is a voter's answer to a poll.
type opinion struct {
	ID raft.ServerID `json:"id"`
	// Lost: it has no leader, and could vote now.
	Lost bool `json:"lost"`
	// Electing: it has voted in an election that deserves time to finish.
	Electing bool `json:"electing"`
	// Willing: it can campaign at once, and is not on its way out.
	Willing bool   `json:"willing"`
	Term    uint64 `json:"term"`
	// Log is where its log ends, and Needs where one must that is to get its vote.
	Log   store.Reach `json:"log"`
	Needs store.Reach `json:"needs"`
}

func (o opinion) compareLog(other opinion) int { return o.Log.Compare(other.Log) }

// accepts reports whether no doubt keeps this voter from voting for a candidate.
func (o opinion) accepts(candidate opinion) bool { return candidate.Log.Compare(o.Needs) >= 0 }

func (o opinion) betterThan(other opinion) bool {
	return cmp.Or(o.compareLog(other), cmp.Compare(flag(o.Willing), flag(other.Willing)), cmp.Compare(other.ID, o.ID)) > 0
}

func (g *Group) opinion() opinion {
	o := opinion{ID: g.ownID()}
	// A request in hand may be about to change the log or the term.
	if g.appending.Load() > 0 || !g.gate.TryLock() {
		return o
	}
	defer g.gate.Unlock()
	draining := false
	g.update(func(l *local) { draining = l.draining })
	v, last := g.View(), g.log.Last()
	grace := g.opts.LeaderIdle
	if v.role == raft.Candidate {
		grace = g.electionTimeout()
	}
	o.Electing = v.leader.ID == "" && (g.votes.votedWithin(grace) || v.role == raft.Candidate && time.Since(g.campaigned) < grace)
	o.Lost = v.Leader == "" && v.role != raft.Leader && !v.stalled && !o.Electing
	o.Willing = v.role == raft.Follower && !draining
	o.Term, o.Log, o.Needs = v.Term, last.Reach(), g.doubt.neededLog()
	return o
}

// electLoop polls for as long as this node has no leader, quickly at first.
func (g *Group) electLoop() {
	for gap := minPollPause; ; {
		v := g.View()
		var again <-chan time.Time
		if v.Leader == "" {
			g.elect(v, gap)
			again = time.After(gap)
		}
		select {
		case <-v.changed:
			gap = minPollPause
		case <-again:
			gap = min(gap*3/2, g.pingInterval()/2)
		case <-g.ctx.Done():
			return
		}
	}
}

// elect polls the voters, and campaigns if a majority has lost the leader and
// this node is the best of them. It only hurries what Raft would do anyway, so a
// wrong guess costs an election and never safety.
func (g *Group) elect(v *View, gap time.Duration) {
	own, voters := g.opinion(), g.voters()
	if !own.Lost || !own.accepts(own) || !g.isVoter() || g.GroupID() == "" {
		return
	}
	ctx, cancel := context.WithTimeout(g.ctx, g.opts.LeaderIdle)
	defer cancel()
	answers := make(chan opinion, len(voters))
	waiting := 0
	for _, voter := range voters {
		if silent := voter.ID == v.leader.ID && v.Silent == v.Term; voter.ID != g.ownID() && !silent {
			waiting++
			g.workers.Go(func() {
				var o opinion
				_ = call(ctx, g, voter, msgPoll, &struct{}{}, &o) // no answer counts as not lost
				answers <- o
			})
		}
	}
	lost, answered, term := 1, 1, own.Term
	var enough <-chan time.Time
	for ; waiting > 0; waiting-- {
		select {
		case o := <-answers:
			// An election among shorter logs gets no vote from here, and may be stuck.
			if o.Electing && o.compareLog(own) >= 0 || o.Lost && o.accepts(o) && o.betterThan(own) {
				return
			}
			if (o.Lost || o.Electing) && o.accepts(own) {
				lost++
			}
			term = max(term, o.Term)
			if o.ID != "" {
				answered++
			}
			if enough == nil && answered > len(voters)/2 {
				enough = time.After(max(stragglerWait, 2*gap))
			}
		case <-enough:
			waiting = 0
		}
	}
	if lost > len(voters)/2 && g.View().Leader == "" && g.gate.TryLock() {
		defer g.gate.Unlock()
		if term > own.Term {
			// Votes in that term are spent. A ballot for an empty log only brings the node to it.
			ballot := &raft.RequestVoteRequest{RPCHeader: ownHeader, Term: term, LeadershipTransfer: true}
			_, _ = deliver[raft.RequestVoteResponse](g, raft.RPC{Command: ballot}, time.After(g.pingInterval()))
			return
		}
		_ = g.campaign(own.Term) // if the term has moved on, so has the election
	}
}

// ownHeader is for the requests that this node makes of itself.
var ownHeader = raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax}

// takeOver starts an election at the request of the leader of a term.
func (g *Group) takeOver(term *uint64) (struct{}, error) {
	g.gate.Lock()
	defer g.gate.Unlock()
	return struct{}{}, g.campaign(*term)
}

// campaign starts an election at once. The library checks nothing about this
// request and skips the pre-vote for it, so everything is checked here, with the
// gate held.
func (g *Group) campaign(term uint64) error {
	if r := g.raft.Load(); r.State() != raft.Follower || r.CurrentTerm() != term || !g.isVoter() {
		return errors.New("it is not a voting follower in that term")
	}
	if g.doubt.lasts() {
		return errInDoubt
	}
	g.campaigned = time.Now()
	request := &raft.TimeoutNowRequest{RPCHeader: ownHeader}
	_, err := deliver[raft.TimeoutNowResponse](g, raft.RPC{Command: request}, time.After(g.pingInterval()))
	return err
}
