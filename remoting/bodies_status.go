package remoting

import "time"

// Roles of a node.
const (
	RoleLeader    = "leader"
	RoleFollower  = "follower"
	RoleCandidate = "candidate"
)

// Phases of replication to a follower.
const (
	// PhaseCompare: the leader is looking for the last entry that both have.
	PhaseCompare = "compare"
	// PhaseTruncate: the follower is dropping entries that were never committed.
	PhaseTruncate = "truncate"
	// PhaseAppend: the follower is receiving entries.
	PhaseAppend = "append"
	// PhaseCommit: the follower has every entry and knows that it is committed.
	PhaseCommit = "commit"
	// PhaseSnapshot: the follower is too far behind and is receiving a checkpoint.
	PhaseSnapshot = "snapshot"
	// PhaseFull: the follower gets no entries until its disk has room for them.
	PhaseFull = "full"
	// PhaseUnreachable: the follower does not answer.
	PhaseUnreachable = "unreachable"
)

// NodeStatus is one node's view of its group: the reply to GetStatus.
type NodeStatus struct {
	Name       string `json:"name"`
	Cluster    string `json:"cluster"`
	BrokerName string `json:"brokerName"`
	Role       string `json:"role"`
	Term       uint64 `json:"term"`
	// Leader is the name of the leader that the node knows, if any.
	Leader       string `json:"leader"`
	Ready        bool   `json:"ready"`
	FirstIndex   uint64 `json:"firstIndex"`
	LastIndex    uint64 `json:"lastIndex"`
	AppliedIndex uint64 `json:"appliedIndex"`
	// LogBytes is the size of the retained log.
	LogBytes int64 `json:"logBytes"`
	// DiskFull, from a leader, says why it refuses sends.
	DiskFull string         `json:"diskFull,omitempty"`
	Members  []MemberStatus `json:"members"`
}

// MemberStatus describes a member. Only the leader knows Phase, Match and Lag,
// and it leaves its own Phase empty.
type MemberStatus struct {
	Name       string `json:"name"`
	PeerAddr   string `json:"peerAddr"`
	BrokerAddr string `json:"brokerAddr,omitempty"`
	Voter      bool   `json:"voter"`
	// NonVoting marks a replica that is never to vote, unlike one that is catching up.
	NonVoting bool   `json:"nonVoting,omitempty"`
	Phase     string `json:"phase,omitempty"`
	// Match is the last entry that the member is known to have.
	Match uint64 `json:"match"`
	// Lag is how many entries it lacks.
	Lag uint64 `json:"lag"`
	// DiskFree is the bytes left on its disk, or zero if that is not known.
	DiskFree int64 `json:"diskFree"`
	// ClockSkewMillis is how far its wall clock is ahead of the voters' median. Only the leader knows it.
	ClockSkewMillis int64 `json:"clockSkewMillis"`
	// Level is the highest level of log commands that its version knows, or zero if that is not known.
	Level int `json:"level,omitempty"`
	// Ready means that it is in touch with the node that reports, and says that it is ready.
	// A replica that is never to vote is never ready.
	Ready bool `json:"ready"`
	// RoundTripMicros is the time from the node that reports to it and back, or zero if that is not measured.
	RoundTripMicros int64 `json:"roundTripMicros"`
}

// MaxClockSkew is how far a member's clock may be from its group's before that is reported.
const MaxClockSkew = time.Second

// RoundTrip returns RoundTripMicros as a duration.
func (m MemberStatus) RoundTrip() time.Duration {
	return time.Duration(m.RoundTripMicros) * time.Microsecond
}

// ClockSkew returns ClockSkewMillis as a duration.
func (m MemberStatus) ClockSkew() time.Duration {
	return time.Duration(m.ClockSkewMillis) * time.Millisecond
}
