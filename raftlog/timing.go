package raftlog

import (
	"cmp"
	"time"

	"github.com/hashicorp/raft"
)

const (
	// assumedRoundTrip stands in for one that is not measured yet. It is the longest
	// that the default settings are meant for.
	assumedRoundTrip = 200 * time.Millisecond
	// coldTrips is the round trips of a request on a new connection: one each for TCP,
	// TLS, the hello and the request.
	coldTrips = 4
)

// timing derives the group's intervals from Options.LeaderIdle. A wait for another
// member gets the time of its round trips on top, which on a fast network is nothing.
type timing struct {
	leaderIdle time.Duration
	pulses     *pulses
}

// electionTimeout is the library's, which is fixed when it starts. It covers the
// round trips of an election because those use standing connections.
func (t timing) electionTimeout() time.Duration { return 3 * t.leaderIdle }

func (t timing) pingInterval() time.Duration { return t.leaderIdle / pingsPerIdle }

// travelTo returns the network's share of a request to a member, on a new connection if need be.
func (t timing) travelTo(id raft.ServerID) time.Duration {
	return coldTrips * cmp.Or(t.pulses.roundTrip(id), assumedRoundTrip)
}

// travel is travelTo for the farthest member that has been measured.
func (t timing) travel() time.Duration { return coldTrips * t.pulses.longestRoundTrip() }

// dialTimeout bounds the opening of a connection to a member.
func (t timing) dialTimeout(id raft.ServerID) time.Duration {
	return t.electionTimeout() + t.travelTo(id)
}

// settleTime is how long the members that are up may take to show themselves to a new leader.
func (t timing) settleTime() time.Duration { return t.electionTimeout() + t.travel() }
