package raftlog

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/faultfs"
	"github.com/keelmq/keelmq/store"
)

// One test for each trap of hashicorp/raft in docs/architecture.md. That
// ErrLeadershipLost means "unknown" is in TestDeposedLeaderDropsItsTail.

var stranger = raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte("x#1"), Addr: []byte("x#1@")}

func offer(term, previous, previousTerm, commit uint64, entries ...*raft.Log) *raft.AppendEntriesRequest {
	return &raft.AppendEntriesRequest{
		RPCHeader: stranger, Term: term, PrevLogEntry: previous, PrevLogTerm: previousTerm, LeaderCommitIndex: commit, Entries: entries,
	}
}

func command(index, term uint64) *raft.Log {
	return &raft.Log{Index: index, Term: term, Type: raft.LogCommand, Data: make([]byte, fsm.EntryHeaderSize)}
}

// loneFollower returns a blank node that hears only what the test tells it.
func loneFollower(t *testing.T) *member {
	m := newCluster(t, 2, nil).nodes[1]
	m.start()
	return m
}

func (m *member) accepts(req *raft.AppendEntriesRequest) {
	m.c.t.Helper()
	resp, err := m.server.appendEntries(req)
	require.NoError(m.c.t, err)
	require.True(m.c.t, resp.Success)
}

func TestTrapHeartbeatsNeverOvertakeTheMainLoop(t *testing.T) {
	m := loneFollower(t)
	m.accepts(offer(2, 0, 0, 0, command(1, 2)))
	m.hang(faultfs.Write)
	go m.server.appendEntries(offer(2, 1, 2, 0, command(2, 2))) //nolint:errcheck // it ends with the test
	eventually(t, "the main loop is stuck", func() bool {
		_, err := deliver[raft.AppendEntriesResponse](&m.inbox, raft.RPC{Command: offer(2, 0, 0, 0)}, time.After(100*time.Millisecond))
		return err != nil
	})

	_, err := m.server.appendEntries(offer(3, 0, 0, 0))
	require.ErrorIs(t, err, errBusy)
	require.EqualValues(t, 2, m.raft.Load().CurrentTerm(), "the term changed in the middle of an append")
	m.accepts(offer(2, 0, 0, 0)) // its own leader keeps its lease
}

func TestTrapPreVoteKeepsALoneNodesTerm(t *testing.T) {
	c := startCluster(t, 3, nil)
	for _, m := range c.nodes {
		m.kill()
	}
	c.tune = func(o *Options) { o.LeaderIdle = 20 * time.Millisecond }
	m := c.nodes[0]
	m.start()
	term := m.raft.Load().CurrentTerm()
	eventually(t, "the library's timer has fired", func() bool { return m.View().role == raft.Candidate })
	m.passMainLoop() // without the pre-vote, a candidate raises its term before it takes a request
	require.Equal(t, term, m.raft.Load().CurrentTerm())
}

func TestTrapFollowerCommitsOnlyWhatTheRequestVerifies(t *testing.T) {
	m := loneFollower(t)
	m.accepts(offer(2, 0, 0, 0, command(1, 2), command(2, 2), command(3, 2)))
	// The next leader has other entries at 2 and 3, and has committed them.
	m.accepts(offer(3, 1, 2, 3))
	require.EqualValues(t, 1, m.raft.Load().CommitIndex())
	m.accepts(offer(3, 1, 2, 3, command(2, 3), command(3, 3)))
	eventually(t, "they are applied", func() bool { return m.replica.Applied() == 3 })
	require.EqualValues(t, 3, m.log.Last().Term)
}

func TestTrapLeadershipLostDuringATransfer(t *testing.T) {
	c := startCluster(t, 3, func(o *Options) { o.LeaderIdle = time.Second })
	old, lead := c.leader()
	target := c.others(old)[0]
	target.hang(faultfs.Write) // so that the transfer waits for it
	c.send(1, 10)
	failed := make(chan error, 1)
	go func() {
		_, err := lead.Transfer(target.name)
		failed <- err
	}()
	eventually(t, "the transfer has begun", func() bool {
		lead.mu.Lock()
		defer lead.mu.Unlock()
		return lead.paused
	})
	_, err := old.server.appendEntries(offer(lead.Term()+1, 0, 0, 0))
	require.NoError(t, err)
	require.Error(t, <-failed)
	target.heal()

	eventually(t, "it leads again and takes writes", func() bool {
		leader, lead := c.leader()
		if leader == old {
			return lead.Barrier() == nil
		}
		_, _ = lead.Transfer(old.name)
		return false
	})
}

func TestTrapHungDiskGivesUpLeadingAndThenStops(t *testing.T) {
	c := startCluster(t, 3, func(o *Options) { o.DiskStall, o.DiskTimeout = time.Second, 4*time.Second })
	old, lead := c.leader()
	old.hang(faultfs.Changes)
	outcome := lead.Start(appendOf("stuck"))
	awaitSuccessor(c, old)
	_, err := outcome()
	require.ErrorIs(t, err, ErrUnknownOutcome)
	c.send(1, 10)
	require.False(t, old.View().Ready)
	require.Error(t, old.transport.RequestPreVote(c.others(old)[0].self.id(), "", &raft.RequestPreVoteRequest{}, &raft.RequestPreVoteResponse{}))
	<-old.Done()
	require.ErrorContains(t, old.Err(), "has not finished a write")
}

func TestTrapFailedFsyncIsNeverRetried(t *testing.T) {
	c := startCluster(t, 1, nil)
	m, lead := c.leader()
	m.disk.Set(faultfs.Faults{On: faultfs.Sync, Err: syscall.EIO})
	_, err := lead.Do(appendOf("x"))
	require.ErrorIs(t, err, ErrUnknownOutcome)
	<-m.Done()
	require.ErrorIs(t, m.Err(), syscall.EIO)
	m.heal()
	before := m.disk.Ops()
	require.Error(t, m.log.Sync(m.log.Last().Index))
	m.stop()
	require.Equal(t, before, m.disk.Ops())
}

func TestTrapRequestsAreBoundedByBytes(t *testing.T) {
	c := startCluster(t, 1, func(o *Options) { o.SegmentSize = 1 << 30 })
	m, _ := c.leader()
	filled := func(first uint64) (count, bytes int) {
		req := &raft.AppendEntriesRequest{PrevLogEntry: first - 1}
		for i := range uint64(entriesPerRequest) {
			req.Entries = append(req.Entries, new(raft.Log))
			require.NoError(t, m.logStore.GetLog(first+i, req.Entries[i]))
		}
		m.transport.fill(req)
		for _, e := range req.Entries {
			bytes += len(e.Data)
		}
		return len(req.Entries), bytes
	}
	small := m.log.Last().Index + 1
	c.send(50, 10)
	large := m.log.Last().Index + 1
	c.send(20, 500<<10)

	count, bytes := filled(small)
	require.Greater(t, count, 50)
	require.LessOrEqual(t, bytes, bytesPerRequest)
	count, bytes = filled(large)
	require.Equal(t, 8, count)
	require.LessOrEqual(t, bytes, bytesPerRequest)
}

func TestTrapFollowerTakesNoMoreWhileMuchIsUnapplied(t *testing.T) {
	m := loneFollower(t)
	var entries []*raft.Log
	for i := range uint64(2 * maxUnapplied) {
		entries = append(entries, command(i+1, 2))
	}
	last := uint64(len(entries))
	m.accepts(offer(2, 0, 0, 0, entries...))
	require.NoError(t, m.syncer.sync())
	m.replica.HoldCommit(func() { // Commit cannot go on meanwhile
		_, err := deliver[raft.AppendEntriesResponse](&m.inbox, raft.RPC{Command: offer(2, last, 2, last)}, nil)
		require.NoError(t, err)
		go m.server.appendEntries(offer(2, last, 2, last, command(last+1, 2))) //nolint:errcheck // its effect is checked
		eventually(t, "the append is in hand", func() bool { return m.inbox.appending.Load() > 0 })
		for range 100 {
			m.passMainLoop()
		}
		require.Equal(t, last, m.log.Last().Index)
	})
	eventually(t, "it goes on", func() bool { return m.log.Last().Index > last })
}

func TestTrapTransportWaitsForAFollowerInsteadOfBackingOff(t *testing.T) {
	c := startCluster(t, 3, nil)
	leader, lead := c.leader()
	down := c.others(leader)[0]
	id := down.self.id()
	down.kill()
	result := make(chan error, 1)
	go func() {
		result <- leader.transport.AppendEntries(id, "", &raft.AppendEntriesRequest{Term: lead.Term()}, &raft.AppendEntriesResponse{})
	}()
	down.hangUp(15)
	require.Empty(t, result)
	down.start()
	require.NoError(t, <-result)
}

func baseOf(m *member, term uint64) *snapshotMessage {
	file, state, err := m.replica.Base()
	require.NoError(m.c.t, err)
	return &snapshotMessage{Checkpoint: file, Request: &raft.InstallSnapshotRequest{
		ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(m.self.id()), Addr: []byte(m.self.server().Address),
		SnapshotVersion: raft.SnapshotVersionMax, Term: term, LastLogIndex: state.Index, LastLogTerm: state.Term,
		Configuration: state.Configuration, ConfigurationIndex: state.ConfigurationIndex, Size: int64(len(file)),
	}}
}

func TestTrapLateSnapshotIsAnsweredNotInstalled(t *testing.T) {
	c := startCluster(t, 3, nil)
	c.send(4, 30<<10)
	c.retain()
	c.send(2, 10)
	c.converge()
	leader, lead := c.leader()
	follower := c.others(leader)[0]
	want, err := follower.read()
	require.NoError(t, err)
	last := follower.log.Last().Index

	resp, err := follower.server.installSnapshot(baseOf(leader, lead.Term()))
	require.NoError(t, err)
	require.True(t, resp.Success)
	require.Equal(t, last, follower.log.Last().Index)
	c.requireMessages(want)
}

func TestTrapStaleSuffixBeyondASnapshot(t *testing.T) {
	c := startCluster(t, 3, nil)
	leader, lead := c.leader()
	behind := c.others(leader)[0]
	for _, other := range c.others(behind) {
		cut(behind, other, true)
	}
	// A deposed leader gave it many entries that never committed.
	last := behind.log.Last()
	var stale []*raft.Log
	for i := range uint64(100) {
		stale = append(stale, command(last.Index+1+i, last.Term))
	}
	behind.accepts(offer(last.Term, last.Index, last.Term, 0, stale...))
	behind.stop()
	_, err := lead.Transfer("")
	require.NoError(t, err)
	c.send(4, 30<<10)
	c.retain()
	c.send(2, 10)
	// A leader that has never talked to it, or a repeated request would truncate the suffix.
	_, lead = c.leader()
	_, err = lead.Transfer("")
	require.NoError(t, err)
	leader, _ = c.leader()
	want, err := leader.read()
	require.NoError(t, err)
	require.Less(t, leader.log.Last().Index, last.Index+100)

	behind.start()
	library := behind.raft.Load()
	rejoin(c, behind)
	c.requireMessages(want)
	require.Contains(t, behind.logs.String(), "started anew from the leader's checkpoint")
	require.NotSame(t, library, behind.raft.Load())
}

func TestTrapDangerousCallsAreNeverMade(t *testing.T) {
	files, err := filepath.Glob("*.go")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, name := range files {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
		require.NoError(t, err)
		ast.Inspect(file, func(n ast.Node) bool {
			if call, ok := n.(*ast.CallExpr); ok && !strings.HasSuffix(name, "_test.go") {
				if method, ok := call.Fun.(*ast.SelectorExpr); ok {
					require.NotContains(t, []string{"RecoverCluster", "VerifyLeader", "LeadershipTransfer", "LeadershipTransferToServer"}, method.Sel.Name, name)
					require.False(t, method.Sel.Name == "Restore" && len(call.Args) == 3, "Raft.Restore in "+name)
				}
			}
			return true
		})
	}
}

func TestTrapCompactionStopsTheNodeAndDeletesNothing(t *testing.T) {
	for name, to := range map[string]uint64{"a prefix": 2, "all": 1 << 40} {
		t.Run(name, func(t *testing.T) {
			c := startCluster(t, 1, nil)
			sent := c.send(3, 10)
			m := c.nodes[0]
			require.Error(t, m.logStore.DeleteRange(1, to))
			require.Error(t, m.Err())
			m.stop()
			m.start()
			c.requireMessages(sent)
		})
	}
}

func TestTrapBarrierDoesNotCountNonVoters(t *testing.T) {
	c := startCluster(t, 2, nil)
	leader, lead := c.leader()
	voter, observer := c.others(leader)[0], c.add()
	observer.start()
	require.NoError(t, lead.AddMember(observer.name, c.peers[observer.name], true))
	voterID := voter.self.id()
	voter.kill()
	var passed atomic.Bool
	go func() { passed.Store(lead.prove()) }()
	eventually(t, "the voter has been asked", func() bool {
		lead.prover.mu.Lock()
		defer lead.prover.mu.Unlock()
		return len(lead.prover.voters) == 1 && lead.prover.voters[voterID] != nil
	})
	require.False(t, passed.Load())
	voter.start()
	eventually(t, "a voter makes the majority", passed.Load)
}

func TestTrapNobodyWaitsOnAFutureAlone(t *testing.T) {
	c := startCluster(t, 1, nil)
	m, lead := c.leader()
	m.hang(faultfs.Sync)
	outcome := lead.Start(appendOf("x"))
	index := m.log.Synced() + 1
	eventually(t, "it is with the state machine", func() bool { return m.raft.Load().CommitIndex() >= index })
	m.Halt()
	_, err := outcome()
	require.ErrorIs(t, err, ErrUnknownOutcome)
}

func TestTrapConfigurationIsInTheCheckpoint(t *testing.T) {
	c := startCluster(t, 3, nil)
	c.send(4, 30<<10)
	c.retain() // the configuration's own entry is gone
	for _, m := range c.nodes {
		m.kill()
	}
	m := c.nodes[0]
	m.start()
	require.Equal(t, []string{"n0", "n1", "n2"}, m.MemberNames())
}

func TestTrapEntryBeforeTheBaseIsWholeAndOlderOnesAreNotFound(t *testing.T) {
	c := startCluster(t, 1, nil)
	m := c.nodes[0]
	c.send(3, 30<<10)
	_, open := m.replica.SegmentStarts()
	_, segment, _ := m.replica.SealedSegmentAt(open - 1)
	first := segment.First
	var before, after raft.Log
	require.NoError(t, m.logStore.GetLog(first-1, &before))
	c.retain()
	m.stop()
	m.start()

	require.NoError(t, m.logStore.GetLog(first-1, &after))
	require.Equal(t, before, after)
	require.Greater(t, len(after.Data), 30<<10)
	require.True(t, m.logStore.GetLog(first-2, &after) == raft.ErrLogNotFound) //nolint:errorlint // as the library compares it
}

func TestTrapNodeServesOnlyOnceItHasAppliedEverything(t *testing.T) {
	c := startCluster(t, 3, nil)
	sent := c.send(20, 10)
	for _, m := range c.nodes {
		m.kill() // before the marker knows of the last commits
	}
	c.nodes[0].start()
	c.nodes[0].tryElections()
	require.False(t, c.nodes[0].View().Ready, "it has heard no leader")
	c.nodes[1].start()
	leader, _ := c.leader()
	got, err := leader.read()
	require.NoError(t, err)
	require.Equal(t, sent, got)
	c.requireMessages(sent) // with the no-ops in every position and checksum
}

func TestTrapVoteIsOneWrite(t *testing.T) {
	v, dir := newVotes(t)
	require.NoError(t, v.SetUint64([]byte(keyVoteTerm), 4))
	require.NoError(t, v.Set([]byte(keyCandidate), []byte("old")))
	require.NoError(t, v.SetUint64([]byte(keyVoteTerm), 5)) // and a crash before the candidate
	require.NoError(t, v.file.Close())

	v, err := openVotes(dir)
	require.NoError(t, err)
	defer v.file.Close()
	term, _ := v.GetUint64([]byte(keyVoteTerm))
	candidate, _ := v.Get([]byte(keyCandidate))
	require.EqualValues(t, 4, term)
	require.Equal(t, "old", string(candidate))
}

func TestTrapDeposedLeaderSendsNothing(t *testing.T) {
	c := startCluster(t, 3, nil)
	old, lead := c.leader()
	_, err := lead.Transfer("")
	require.NoError(t, err)
	err = old.transport.AppendEntries(c.others(old)[0].self.id(), "", &raft.AppendEntriesRequest{Term: lead.Term()}, &raft.AppendEntriesResponse{})
	require.ErrorIs(t, err, errDeposed)
}

func TestEntryDamagedInTransitIsNotStored(t *testing.T) {
	m := loneFollower(t)
	e := command(1, 2)
	e.Extensions = []byte{1, 2, 3, 4}
	_, _ = m.server.appendEntries(offer(2, 0, 0, 0, e))
	require.ErrorContains(t, m.Err(), "damaged on its way")
	require.Equal(t, store.Entry{}, m.log.Last())
}
