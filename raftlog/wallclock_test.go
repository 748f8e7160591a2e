package raftlog

import (
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"
)

func TestSlowOrOldReportsGiveAWrongClockNoSecondVote(t *testing.T) {
	now := time.Now()
	hourAgo := now.Add(-time.Hour)
	for name, tc := range map[string]struct {
		skew   time.Duration
		report reading
	}{
		"asked for an hour, and the leader is ahead": {30 * time.Minute, reading{shown: now, asked: hourAgo, answered: now}},
		"dead for an hour, and the leader is behind": {-30 * time.Minute, reading{shown: hourAgo, asked: hourAgo, answered: hourAgo}},
	} {
		c := wallClock{own: func() time.Time { return time.Now().Add(tc.skew) }}
		c.lead([]raft.ServerID{"a", "b"})
		c.note("a", 1, reading{shown: now, asked: now, answered: now})
		c.note("b", 1, tc.report)
		require.WithinDuration(t, time.Now(), c.now(), time.Minute, name)
	}
}

func TestAPauseOfTheLeaderDoesNotSetTheGroupsTimeBack(t *testing.T) {
	now := time.Now()
	ago := func(ms time.Duration) time.Time { return now.Add(-ms * time.Millisecond) }
	c := wallClock{own: time.Now}
	c.lead([]raft.ServerID{"a", "b"})
	for _, id := range c.voters {
		c.note(id, 1, reading{asked: ago(60_100), shown: ago(60_094), answered: ago(60_090)})
		// This request travelled a little faster, and its answer was read a minute late.
		c.note(id, 1, reading{asked: ago(60_000), shown: ago(59_996), answered: now})
	}
	require.WithinDuration(t, time.Now(), c.now(), 20*time.Second)
}

func TestAPauseOfANewLeaderDoesNotSetTheGroupsTimeBack(t *testing.T) {
	c := wallClock{own: time.Now}
	c.follow(time.Now().Round(0))
	c.lead([]raft.ServerID{"a", "b"})
	now := time.Now()
	for _, id := range c.voters { // the first answers of the term were read a minute late
		c.note(id, 2, reading{asked: now.Add(-time.Minute), shown: now.Add(-time.Minute + 30*time.Millisecond), answered: now})
	}
	require.WithinDuration(t, time.Now(), c.now(), 20*time.Second)
}
