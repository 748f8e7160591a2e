package raftlog

import "time"

// timing derives the group's intervals from Options.LeaderIdle.
type timing struct{ leaderIdle time.Duration }

func (t timing) electionTimeout() time.Duration { return 3 * t.leaderIdle }

func (t timing) pingInterval() time.Duration { return t.leaderIdle / pingsPerIdle }
