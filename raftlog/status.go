package raftlog

import (
	"cmp"
	"slices"
	"time"

	"github.com/hashicorp/raft"
)

// Role is a node's part in its term.
type Role string

// Roles of a node.
const (
	RoleLeader    Role = "leader"
	RoleFollower  Role = "follower"
	RoleCandidate Role = "candidate"
)

// Phase is what the leader is doing with a follower.
type Phase string

// Phases of replication to a follower.
const (
	// PhaseCompare: the leader is looking for the last entry that both have.
	PhaseCompare Phase = "compare"
	// PhaseTruncate: the follower is dropping entries that were never committed.
	PhaseTruncate Phase = "truncate"
	// PhaseAppend: the follower is receiving entries.
	PhaseAppend Phase = "append"
	// PhaseCommit: the follower has every entry and knows that it is committed.
	PhaseCommit Phase = "commit"
	// PhaseSnapshot: the follower is too far behind and is receiving a checkpoint.
	PhaseSnapshot Phase = "snapshot"
	// PhaseFull: the follower gets no entries until its disk has room for them.
	PhaseFull Phase = "full"
	// PhaseUnreachable: the follower does not answer.
	PhaseUnreachable Phase = "unreachable"
)

// Status is one node's view of its group.
type Status struct {
	Name string
	Role Role
	Term uint64
	// Leader is the name of the leader that the node knows, if any.
	Leader                              string
	Ready                               bool
	FirstIndex, LastIndex, AppliedIndex uint64
	// LogBytes is the size of the retained log.
	LogBytes int64
	// DiskFull, from a leader, says why it refuses sends.
	DiskFull string
	Members  []MemberStatus
}

// MemberStatus describes a member. Of the others, only a leader knows more than the
// configuration, Ready and RoundTrip, and it leaves its own Phase empty.
type MemberStatus struct {
	Name, PeerAddr string
	Voter          bool
	// NonVoting marks a replica that is never to vote, unlike one that is catching up.
	NonVoting bool
	Phase     Phase
	// Match is the last entry that the member is known to have, and Lag how many it lacks.
	Match, Lag uint64
	// DiskFree is the bytes left on its disk, or zero if that is not known.
	DiskFree int64
	// ClockSkew is how far its wall clock is ahead of the voters' median.
	ClockSkew time.Duration
	// Level is the highest level of commands that it knows, or zero if it has not told.
	Level int
	// Ready means that it is in touch with this node, is ready as in View, and is not stopping.
	Ready bool
	// RoundTrip is the last measured time from this node to it and back, or zero for none.
	RoundTrip time.Duration
}

// Status describes this node and, if it leads, its followers.
func (g *Group) Status() Status {
	v, newest := g.View(), g.log.Last()
	last := newest.Index
	status := Status{
		Name: g.opts.Name, Role: RoleFollower, Term: v.Term, Leader: v.Leader, Ready: v.Ready,
		FirstIndex: g.log.First(), LastIndex: last, AppliedIndex: g.replica.Applied(),
	}
	oldest, _ := g.replica.SegmentStarts()
	status.LogBytes = max(newest.End()-oldest, 0)
	if v.Leadership != nil {
		status.DiskFull = v.Leadership.diskFull()
	}
	switch {
	case v.Leader == g.opts.Name:
		status.Role = RoleLeader
	case v.role == raft.Candidate:
		status.Role = RoleCandidate
	}
	for _, server := range g.config.members() {
		member := MemberStatus{Name: nameOf(server.ID), PeerAddr: g.config.dialAddr(server), Voter: server.Suffrage == raft.Voter}
		member.NonVoting = decodeAddress(server.Address).observer
		member.Ready, member.RoundTrip = g.timing.pulses.isReady(server.ID), g.timing.pulses.roundTrip(server.ID)
		if server.ID == g.self.id() {
			member.Ready = v.serves()
			member.Match, member.DiskFree, member.Level = last, g.meter.Last().Free, g.opts.knows.level
		} else if status.Role == RoleLeader {
			f := g.followers.get(server.ID, v.Term)
			member.DiskFree, member.Level = f.disk.Free, f.level
			member.Phase, member.Match, member.Lag = cmp.Or(f.phase, PhaseCompare), f.match, last-min(f.match, last)
			if f.full() {
				member.Phase = PhaseFull
			}
		}
		if status.Role == RoleLeader {
			member.ClockSkew = g.clock.skewOf(server.ID)
		}
		status.Members = append(status.Members, member)
	}
	slices.SortStableFunc(status.Members, func(a, b MemberStatus) int { return cmp.Compare(a.Name, b.Name) })
	return status
}
