package remotingfront

import (
	"github.com/keelmq/keelmq/raftlog"
	"github.com/keelmq/keelmq/remoting"
)

// wireStatus returns a group's status as clients get it. Roles and phases have the same names there.
func wireStatus(s raftlog.Status) remoting.NodeStatus {
	members := make([]remoting.MemberStatus, len(s.Members))
	for i, m := range s.Members {
		members[i] = remoting.MemberStatus{
			Name: m.Name, PeerAddr: m.PeerAddr, Voter: m.Voter, NonVoting: m.NonVoting, Phase: string(m.Phase),
			Match: m.Match, Lag: m.Lag, DiskFree: m.DiskFree, ClockSkewMillis: m.ClockSkew.Milliseconds(), Level: m.Level,
			Ready: m.Ready, RoundTripMicros: m.RoundTrip.Microseconds(),
		}
	}
	return remoting.NodeStatus{
		Name: s.Name, Role: string(s.Role), Term: s.Term, Leader: s.Leader, Ready: s.Ready,
		FirstIndex: s.FirstIndex, LastIndex: s.LastIndex, AppliedIndex: s.AppliedIndex,
		LogBytes: s.LogBytes, DiskFull: s.DiskFull, Members: members,
	}
}
