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
