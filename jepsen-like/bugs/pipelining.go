package bugs

import (
	"time"

	"github.com/keelmq/keelmq/jepsen-like/check"
)

// pipelining breaks each rule that lets entries be written and sent before earlier ones are durable.
func pipelining() []Bug {
	// A member that has forgotten what it acknowledged is mostly taken for a rolled-back one, before anything is lost.
	forgotten := []check.Kind{check.Lost, check.FalseAlarm}
	return []Bug{{
		Name:      "follower-acks-before-fsync",
		Edits:     []Edit{{"raftlog", "return !isHeartbeatPayload(payload)", "return false"}},
		Faults:    []string{"power-loss-witnesses"},
		RoundTrip: 10 * time.Millisecond,
		Shows:     forgotten,
	}, {
		Name:      "fsync-covers-later-writes",
		Edits:     []Edit{{"store", "s.synced.Store(written)", "s.synced.Store(s.Last().Index)"}},
		Faults:    []string{"power-loss-witnesses"},
		RoundTrip: 10 * time.Millisecond,
		Shows:     forgotten,
	}, {
		Name:  "votes-before-fsync",
		Edits: []Edit{{"raftlog", "case msgVote, msgPreVote, msgSnapshot, msgReach:", "case msgSnapshot, msgReach:"}},
		Test:  "TestAnswersThatVouchForTheLogWaitForItsFsync",
	}, {
		Name:  "reports-its-log-before-fsync",
		Edits: []Edit{{"raftlog", "case msgVote, msgPreVote, msgSnapshot, msgReach:", "case msgVote, msgPreVote, msgSnapshot:"}},
		Test:  "TestAnswersThatVouchForTheLogWaitForItsFsync",
	}, {
		Name:  "campaigns-before-fsync",
		Edits: []Edit{{"raftlog", "err := t.syncer.sync(); err != nil", "err := t.syncer.syncTo(0); err != nil"}},
		Test:  "TestUnsyncedLogIsNeitherPolledNorCanvassedWith",
	}, {
		Name:  "polled-before-fsync",
		Edits: []Edit{{"raftlog", "e.log.Synced() <", "false && e.log.Synced() <"}},
		Test:  "TestUnsyncedLogIsNeitherPolledNorCanvassedWith",
	}, {
		Name:  "applies-before-fsync",
		Edits: []Edit{{"fsm", "r.log.Sync(index)", "r.log.Sync(0)"}},
		Test:  "TestFollowerAppliesAndMarksOnlyWhatItHasSynced",
	}, {
		Name:  "commit-is-sent-before-fsync",
		Edits: []Edit{{"raftlog", "min(x.req.LeaderCommitIndex, t.log.Synced())", "x.req.LeaderCommitIndex"}},
		Test:  "TestOverlapCommitWaitsForTheLeadersOwnSync",
	}}
}
