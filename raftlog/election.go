package raftlog

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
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

// elector starts elections sooner than the library's timers would. It campaigns only
// with the gate held, as a voting follower that is not in doubt.
type elector struct {
	life   *lifetime
	config *configuration
	dialer *dialer
	doubt  *doubt
	inbox  *inbox
	log    *store.Store
	raft   *atomic.Pointer[raft.Raft]
	self   *ownIdentity
	timing timing
	views  *viewer
	votes  *votes

	// These, under the gate, cover the moments before its own vote is written.
	campaigned   time.Time
	campaignTerm uint64
}

func (e *elector) opinion() opinion {
	o := opinion{ID: e.self.id()}
	// A request in hand may be about to change the log or the term.
	if e.inbox.appending.Load() > 0 {
		return o
	}
	locked := e.inbox.gate.TryLock()
	if !locked {
		return o
	}
	defer e.inbox.gate.Unlock()
	draining := false
	e.views.update(func(l *local) { draining = l.draining })
	v, last := e.views.current(), e.log.Last()
	if e.log.Synced() < last.Index { // a crash could still shorten the log
		return o
	}
	grace := e.timing.leaderIdle + e.timing.travel()
	if v.role == raft.Candidate {
		grace = e.timing.settleTime()
	}
	o.Electing = v.leader.ID == "" && (e.votes.votedWithin(grace) || v.role == raft.Candidate && time.Since(e.campaigned) < grace)
	o.Lost = v.Leader == "" && v.role != raft.Leader && !v.stalled && !o.Electing
	o.Willing = v.role == raft.Follower && !draining
	o.Term, o.Log, o.Needs = v.Term, last.Reach(), e.doubt.neededLog()
	if v.role == raft.Candidate {
		o.Term = max(o.Term, e.campaignTerm) // or the caller would split the vote in that term
	}
	return o
}

// run polls for as long as this node has no leader, quickly at first.
func (e *elector) run() {
	for gap := minPollPause; ; {
		v := e.views.current()
		var again <-chan time.Time
		if v.Leader == "" {
			e.elect(v, gap)
			again = time.After(gap)
		}
		select {
		case <-v.changed:
			gap = minPollPause
		case <-again:
			gap = min(gap*3/2, e.timing.pingInterval()/2)
		case <-e.life.ctx.Done():
			return
		}
	}
}

// elect polls the voters, and campaigns if a majority has lost the leader and
// this node is the best of them. It only hurries what Raft would do anyway, so a
// wrong guess costs an election and never safety.
func (e *elector) elect(v *View, gap time.Duration) {
	own, voters := e.opinion(), e.config.voters()
	if !own.Lost || !own.accepts(own) || !e.config.isVoter() || e.self.group() == "" {
		return
	}
	ctx, cancel := context.WithTimeout(e.life.ctx, e.timing.leaderIdle+e.timing.travel())
	defer cancel()
	answers := make(chan opinion, len(voters))
	waiting := 0
	for _, voter := range voters {
		if silent := voter.ID == v.leader.ID && v.Silent == v.Term; voter.ID != e.self.id() && !silent {
			waiting++
			e.life.workers.Go(func() {
				var o opinion
				_ = call(ctx, e.dialer, voter, msgPoll, &struct{}{}, &o) // no answer counts as not lost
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
	if lost <= len(voters)/2 || e.views.current().Leader != "" {
		return
	}
	locked := e.inbox.gate.TryLock()
	if !locked {
		return
	}
	defer e.inbox.gate.Unlock()
	if term > own.Term {
		e.enterTerm(term, e.timing.pingInterval()) // votes in that term are spent
		return
	}
	_ = e.campaign(own.Term, e.timing.pingInterval()) // if the term has moved on, so has the election
}

// enterTerm makes the node a follower in a later term, by a ballot for an empty log,
// which gets no vote. The caller holds the gate.
func (e *elector) enterTerm(term uint64, patience time.Duration) {
	ballot := &raft.RequestVoteRequest{RPCHeader: ownHeader, Term: term, LeadershipTransfer: true}
	_, _ = deliver[raft.RequestVoteResponse](e.inbox, raft.RPC{Command: ballot}, time.After(patience))
}

// ownHeader is for the requests that this node makes of itself.
var ownHeader = raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax}

// takeOver starts an election at the request of the leader of a term.
func (e *elector) takeOver(term *uint64) (struct{}, error) {
	e.inbox.gate.Lock()
	defer e.inbox.gate.Unlock()
	// The leader asks only once, so a short stall of this node must not fail the handover.
	r, patience := e.raft.Load(), e.timing.settleTime()
	if r.State() != raft.Candidate {
		return struct{}{}, e.campaign(*term, patience)
	}
	// A node that campaigned on request and lost stays a candidate until its timer ends,
	// although it follows the winner. Only a later term makes it a follower.
	e.enterTerm(*term+1, patience)
	if r.State() != raft.Follower && r.CurrentTerm() > *term {
		return struct{}{}, nil // it is campaigning already
	}
	return struct{}{}, e.campaign(*term+1, patience)
}

// campaign starts an election at once. The library checks nothing about this
// request and skips the pre-vote for it, so everything is checked here, with the
// gate held. patience is how long it waits for the library's loop.
func (e *elector) campaign(term uint64, patience time.Duration) error {
	if r := e.raft.Load(); r.State() != raft.Follower || r.CurrentTerm() != term || !e.config.isVoter() {
		return errors.New("it is not a voting follower in that term")
	}
	if e.doubt.lasts() {
		return errInDoubt
	}
	e.campaigned, e.campaignTerm = time.Now(), term+1
	request := &raft.TimeoutNowRequest{RPCHeader: ownHeader}
	_, err := deliver[raft.TimeoutNowResponse](e.inbox, raft.RPC{Command: request}, time.After(patience))
	return err
}
