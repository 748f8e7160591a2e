package raftlog

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/faultfs"
)

func TestAcknowledgedMessagesSurvivePowerLossEverywhere(t *testing.T) {
	for _, size := range []int{1, 3, 5} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			c := startCluster(t, size, nil)
			_, lead := c.leader()
			var acknowledged sync.Map
			var count atomic.Int64
			var senders sync.WaitGroup
			for sender := range 8 {
				senders.Go(func() {
					for i := 0; ; i++ {
						body := fmt.Sprintf("%d-%d-%01000d", sender, i, 0)
						results, err := lead.Do(appendOf(body))
						if err != nil {
							return
						}
						acknowledged.Store(results[0].Offset, body)
						count.Add(1)
					}
				})
			}
			eventually(t, "several segments are full", func() bool { return count.Load() > 300 })
			for i, m := range c.nodes {
				require.NoError(t, m.disk.PowerLoss(uint64(i)))
			}
			for _, m := range c.nodes {
				m.kill()
			}
			senders.Wait()
			for _, m := range c.nodes {
				m.start()
			}
			c.converge()
			stored, err := c.nodes[0].read()
			require.NoError(t, err)
			for offset, body := range acknowledged.Range {
				require.Equal(t, body, stored[offset.(int64)])
			}
		})
	}
}

func TestConcurrentProposalsShareEntries(t *testing.T) {
	c := startCluster(t, 1, nil)
	leader, lead := c.leader()
	before := leader.log.Last().Index
	leader.hang(faultfs.Sync)
	var waits []func() ([]fsm.Result, error)
	for i := range 100 {
		waits = append(waits, lead.Start(appendOf(fmt.Sprint(i))))
	}
	leader.heal()
	for i, wait := range waits {
		results, err := wait()
		require.NoError(t, err)
		require.EqualValues(t, i, results[0].Offset, "offsets follow the order of submission")
	}
	require.LessOrEqual(t, leader.log.Last().Index-before, uint64(overlapDepth+1))
}

// strand leaves the leader with entries that no follower has, and returns how to
// wait for the first one's outcome.
func strand(c *cluster, leader *member, lead *Leadership) func() ([]fsm.Result, error) {
	// The leader unlists the followers that it loses. If that entry went first, it would
	// never commit, and this one would wait behind it without being proposed.
	lead.pause(true)
	lead.drain()
	for _, follower := range c.others(leader) {
		cut(leader, follower, true)
	}
	before := leader.log.Last().Index
	wait := lead.Start(appendOf("stranded"))
	lead.pause(false)
	eventually(c.t, "the entry is on the leader's disk", func() bool { return leader.log.Synced() > before })
	return wait
}

func rejoin(c *cluster, m *member) {
	for _, other := range c.others(m) {
		cut(m, other, false)
	}
}

func awaitSuccessor(c *cluster, old *member) {
	eventually(c.t, "another member leads", func() bool {
		leader, _ := c.leader()
		return leader != old
	})
}

func TestDeposedLeaderDropsItsTailAndSaysOutcomeUnknown(t *testing.T) {
	c := startCluster(t, 3, nil)
	sent := c.send(3, 10)
	old, lead := c.leader()
	outcome := strand(c, old, lead)
	awaitSuccessor(c, old)
	sent = append(sent, c.send(3, 10)...)
	rejoin(c, old)

	_, err := outcome()
	require.ErrorIs(t, err, ErrUnknownOutcome)
	require.NotErrorIs(t, err, ErrNotProposed)
	c.requireMessages(sent)
	require.Contains(t, old.logs.String(), "dropping entries that were never committed")
	_, err = lead.Do(appendOf("late"))
	require.ErrorIs(t, err, ErrNotProposed)
}

// sendUntilWritten starts a send, and returns its index once members have written it.
func sendUntilWritten(c *cluster, leader *member, lead *Leadership, members []*member) (index uint64, acknowledged *atomic.Bool) {
	index, acknowledged = leader.log.Last().Index+1, new(atomic.Bool)
	lead.Go(appendOf("x"), func(_ []fsm.Result, err error) { acknowledged.Store(err == nil) })
	for _, m := range members {
		eventually(c.t, "the entry is written", func() bool { return m.log.Last().Index >= index })
	}
	return index, acknowledged
}

func TestNothingIsAcknowledgedOrDeliveredBeforeAFollowerHasSynced(t *testing.T) {
	c := startCluster(t, 3, nil)
	leader, lead := c.leader()
	followers := c.others(leader)
	followers[0].hang(faultfs.Sync)
	followers[1].hang(faultfs.Sync)
	index, acknowledged := sendUntilWritten(c, leader, lead, c.nodes)
	followers[0].awaitHungDisk(leader)
	followers[1].awaitHungDisk(leader)
	require.False(t, acknowledged.Load())
	require.Less(t, leader.replica.Applied(), index)
	followers[0].heal()
	eventually(t, "one follower is enough", acknowledged.Load)
}

func TestOverlapCommitWaitsForTheLeadersOwnSync(t *testing.T) {
	c := startCluster(t, 3, nil)
	leader, lead := c.leader()
	followers := c.others(leader)
	followers[1].hang(faultfs.Sync)
	leader.hang(faultfs.Sync)
	index, acknowledged := sendUntilWritten(c, leader, lead, followers[:1])
	eventually(t, "the library counts the unsynced copy", func() bool { return leader.raft.Load().CommitIndex() >= index })
	leader.awaitHungDisk(followers[0])
	require.False(t, acknowledged.Load())
	require.Less(t, leader.replica.Applied(), index)
	require.Less(t, followers[0].raft.Load().CommitIndex(), index, "the commit index that is sent waits too")
	next := leader.transport.prepare(offer(lead.Term(), index, lead.Term(), index), new(raft.AppendEntriesResponse))
	leader.transport.encode(next) // the library may not have made one yet
	require.Less(t, next.commit, index)
	leader.heal()
	eventually(t, "it commits", func() bool { return acknowledged.Load() && followers[0].replica.Applied() >= index })
}

func TestOverlapIsForCommandsOnly(t *testing.T) {
	for _, kind := range []raft.LogType{raft.LogCommand, raft.LogNoop, raft.LogConfiguration} {
		t.Run(kind.String(), func(t *testing.T) {
			c := startCluster(t, 1, nil)
			leader, _ := c.leader()
			leader.hang(faultfs.Sync)
			last := leader.log.Last()
			var returned atomic.Bool
			go func() {
				returned.Store(leader.logStore.StoreLog(&raft.Log{Index: last.Index + 1, Term: last.Term, Type: kind}) == nil)
			}()
			if kind != raft.LogCommand {
				eventually(t, "it is written", func() bool { return leader.log.Last().Index > last.Index })
				leader.awaitHungDisk(leader)
				require.False(t, returned.Load())
				leader.heal()
			}
			eventually(t, "StoreLog returns", returned.Load)
		})
	}
}

func TestOverlapFormerLeaderSyncsBeforeItAcknowledges(t *testing.T) {
	c := startCluster(t, 1, nil)
	leader, lead := c.leader()
	leader.hang(faultfs.Sync)
	index, _ := sendUntilWritten(c, leader, lead, c.nodes)
	entry := leader.log.Last()
	var answered atomic.Bool
	go func() {
		// A new leader offers the entry that this node wrote itself, so there is nothing to store.
		ctx, cancel := context.WithTimeout(leader.ctx, patience)
		defer cancel()
		resp, err := leader.dialer.request(ctx, leader.self.server(), msgAppend, encodeAppend(offer(entry.Term+1, index-1, entry.Term, 0, new(toLog(&entry))), 0)...)
		var answer raft.AppendEntriesResponse
		answered.Store(err == nil && decodeAppendAnswer(resp[:appendAnswerSize], &answer) == nil && answer.Success)
	}()
	eventually(t, "it has stepped down", func() bool { return leader.View().Term > entry.Term })
	leader.awaitHungDisk(leader)
	require.False(t, answered.Load())
	leader.heal()
	eventually(t, "it answers", answered.Load)
}

func TestStatusShowsPhaseAndLag(t *testing.T) {
	c := startCluster(t, 3, nil)
	leader, _ := c.leader()
	down := c.others(leader)[0]
	down.kill()
	c.send(5, 10)
	of := func(m *member) MemberStatus {
		members := leader.Status().Members
		return members[slices.IndexFunc(members, func(s MemberStatus) bool { return s.Name == m.name })]
	}
	eventually(t, "it is unreachable and behind", func() bool { return of(down).Phase == PhaseUnreachable && of(down).Lag >= 5 })
	down.start()
	eventually(t, "it has caught up", func() bool { return of(down).Phase == PhaseCommit && of(down).Lag == 0 })
}
