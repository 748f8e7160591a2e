package raftlog

import (
	"cmp"
	"errors"
	"slices"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/remoting"
)

// follower is what the leader has seen of a member in one term.
type follower struct {
	phase string
	match uint64
	// successor is another node of the same name that answers at its address.
	successor welcome

	watches     int
	brokerAddr  string
	dir, diskID string
	// disk is valid once the member has reported.
	disk     diskState
	reported bool
	// waitsForRoom says that one of its writes has found the disk full.
	waitsForRoom bool
	draining     bool
}

// full reports whether the follower takes no entries for want of room.
func (f follower) full() bool {
	return f.phase == remoting.PhaseFull || f.waitsForRoom && f.watches > 0
}

// caughtUp reports whether the follower answers, and lacks little of a log that ends at last.
func (f follower) caughtUp(last uint64) bool {
	return f.phase != remoting.PhaseUnreachable && !f.full() && f.match > 0 && f.match+closeEnough >= last
}

// fit reports whether the follower can be counted on.
func (f follower) fit(last uint64) bool { return f.watches > 0 && !f.draining && f.caughtUp(last) }

// followers is the leader's table of them, which starts empty in each term.
type followers struct {
	mu    sync.Mutex
	term  uint64
	table map[raft.ServerID]follower
	wake  chan struct{} // closed by a change, if anyone has asked for it
}

func (fs *followers) change(id raft.ServerID, term uint64, change func(*follower)) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if term > fs.term {
		fs.term, fs.table = term, map[raft.ServerID]follower{}
	}
	if term != fs.term {
		return
	}
	f := fs.table[id]
	before := f
	if change(&f); f == before {
		return
	}
	if fs.table[id] = f; fs.wake != nil {
		close(fs.wake)
		fs.wake = nil
	}
}

func (fs *followers) get(id raft.ServerID, term uint64) follower {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if term != fs.term {
		return follower{}
	}
	return fs.table[id]
}

func (fs *followers) changed() <-chan struct{} {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if fs.wake == nil {
		fs.wake = make(chan struct{})
	}
	return fs.wake
}

func (fs *followers) setPhase(id raft.ServerID, term uint64, phase string) {
	fs.change(id, term, func(f *follower) { f.phase = phase })
}

func (fs *followers) appended(id raft.ServerID, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse, commit uint64) {
	fs.change(id, req.Term, func(f *follower) {
		f.successor = welcome{}
		if !resp.Success {
			f.phase = remoting.PhaseCompare
			return
		}
		f.match = req.PrevLogEntry + uint64(len(req.Entries))
		switch {
		case f.phase == remoting.PhaseCompare && resp.LastLog > req.PrevLogEntry:
			f.phase = remoting.PhaseTruncate
		case len(req.Entries) == 0 && commit >= f.match:
			f.phase = remoting.PhaseCommit
		default:
			f.phase = remoting.PhaseAppend
		}
	})
}

// unreachable notes a failed request, and reports whether that is news.
func (fs *followers) unreachable(id raft.ServerID, term uint64, err error) (news bool) {
	fs.change(id, term, func(f *follower) {
		news, f.phase, f.successor = f.phase != remoting.PhaseUnreachable, remoting.PhaseUnreachable, welcome{}
		if refused, ok := errors.AsType[*refusedError](err); ok && refused.Refusal == notExpected && nameOf(refused.ID) == nameOf(id) {
			f.successor = refused.welcome
		}
	})
	return news
}

// Status describes this node and, if it leads, its followers.
func (g *Group) Status() remoting.NodeStatus {
	v, newest := g.View(), g.log.Last()
	last := newest.Index
	status := remoting.NodeStatus{
		Name: g.opts.Name, Role: remoting.RoleFollower, Term: v.Term, Leader: v.Leader, Ready: v.Ready,
		FirstIndex: g.log.First(), LastIndex: last, AppliedIndex: g.replica.Applied(), Members: []remoting.MemberStatus{},
	}
	g.replica.View(func(s *fsm.State) { status.LogBytes = max(newest.End()-s.SegmentAfter(-1).Position, 0) })
	if v.Leadership != nil {
		status.DiskFull = v.Leadership.diskFull()
	}
	switch {
	case v.Leader == g.opts.Name:
		status.Role = remoting.RoleLeader
	case v.role == raft.Candidate:
		status.Role = remoting.RoleCandidate
	}
	for _, server := range g.members() {
		member := remoting.MemberStatus{Name: nameOf(server.ID), PeerAddr: g.dialAddr(server), Voter: server.Suffrage == raft.Voter}
		member.NonVoting = decodeAddress(server.Address).observer
		if server.ID == g.ownID() {
			member.Match, member.DiskFree = last, g.disk.Load().Free
		} else if status.Role == remoting.RoleLeader {
			f := g.followers.get(server.ID, v.Term)
			member.DiskFree = f.disk.Free
			member.Phase, member.Match, member.Lag = cmp.Or(f.phase, remoting.PhaseCompare), f.match, last-min(f.match, last)
			if f.full() {
				member.Phase = remoting.PhaseFull
			}
		}
		if status.Role == remoting.RoleLeader {
			member.ClockSkewMillis = g.skewOf(server.ID).Milliseconds()
		}
		status.Members = append(status.Members, member)
	}
	slices.SortStableFunc(status.Members, func(a, b remoting.MemberStatus) int { return cmp.Compare(a.Name, b.Name) })
	return status
}
