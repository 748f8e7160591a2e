package raftlog

import (
	"context"
	"fmt"
	"io"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/disk"
	"github.com/keelmq/keelmq/internal/faultfs"
)

// startFarCluster returns a group whose leader has measured a round trip that allows at least 8 entries in Raft.
func startFarCluster(t *testing.T) (*cluster, *member, *Leadership) {
	const distance = 8 * entrySpacing
	c := newCluster(t, 3, nil)
	for _, m := range c.nodes {
		m.door.delay = distance
	}
	c.start()
	leader, lead := c.leader()
	eventually(t, "the leader knows the round trip", func() bool {
		lead.mu.Lock()
		defer lead.mu.Unlock()
		return lead.inRaft.roundTrip >= distance
	})
	return c, leader, lead
}

func TestEntriesFollowEachOtherWithoutWaitingForAnswers(t *testing.T) {
	c, leader, lead := startFarCluster(t)
	followers := c.others(leader)
	for _, m := range followers {
		m.hang(faultfs.Sync)
	}
	var acknowledged []*atomic.Bool
	for range 8 {
		_, done := sendUntilWritten(c, leader, lead, c.nodes)
		acknowledged = append(acknowledged, done)
	}
	followers[0].awaitHungDisk(leader)
	for _, done := range acknowledged {
		require.False(t, done.Load())
	}
	followers[0].heal()
	for _, done := range acknowledged {
		eventually(t, "it is acknowledged", done.Load)
	}
}

func TestNextEntryWaitsForTheLeadersOwnFsync(t *testing.T) {
	c, leader, lead := startFarCluster(t)
	for _, m := range c.nodes {
		m.hang(faultfs.Sync)
	}
	first, _ := sendUntilWritten(c, leader, lead, c.nodes)
	for i := range 50 {
		lead.Go(appendOf(fmt.Sprint(i)), func([]fsm.Result, error) {})
	}
	leader.awaitHungDisk(leader)
	require.Equal(t, first, leader.log.Last().Index)
	leader.heal()
	eventually(t, "the rest follows with nothing committed", func() bool { return leader.log.Synced() == first+1 })
	require.Less(t, leader.replica.Applied(), first)
}

func TestWindowFollowsTheRoundTrip(t *testing.T) {
	const near, far = entrySpacing / 2, 10 * entrySpacing
	for name, c := range map[string]struct {
		window window
		large  bool
		takes  bool
	}{
		"empty":                       {window{newest: 8}, false, true},
		"near":                        {window{entries: 1, roundTrip: near}, false, false},
		"near, a large entry":         {window{entries: 1, roundTrip: near, newest: 8}, true, true},
		"near, a third large entry":   {window{entries: 2, roundTrip: near}, true, false},
		"far":                         {window{entries: 10, roundTrip: far, newest: 7}, false, true},
		"far, before the fsync":       {window{entries: 1, roundTrip: far, newest: 8}, false, false},
		"far, as deep as it goes":     {window{entries: 11, roundTrip: far}, false, false},
		"far, with all of its bytes":  {window{entries: 8, roundTrip: far, bytes: maxBytesInRaft}, true, false},
		"farther than any network is": {window{entries: maxDepth, roundTrip: time.Hour}, false, false},
	} {
		require.Equal(t, c.takes, c.window.takes(c.large, 7), name)
	}
}

func TestEntriesOnTheirWayAreNoLag(t *testing.T) {
	var fs followers
	answered := func(followedBy uint64) follower {
		fs.appended("n1", &exchange{req: offer(2, 100, 2, 0), resp: &raft.AppendEntriesResponse{Success: true}, followedBy: followedBy})
		return fs.get("n1", 2)
	}
	require.True(t, answered(500).caughtUp(500))
	require.False(t, answered(500).caughtUp(501+closeEnough), "it has stopped answering")
	require.False(t, answered(0).caughtUp(500))
}

// openPipeline returns one besides the library's.
func openPipeline(leader, to *member) (p raft.AppendPipeline) {
	eventually(leader.c.t, "a connection is idle", func() bool {
		_ = call(leader.ctx, &leader.dialer, to.self.server(), msgTerm, &struct{}{}, new(uint64)) // it leaves one
		p, _ = leader.transport.AppendEntriesPipeline(to.self.id(), "")
		return p != nil
	})
	return p
}

// flood sends a request again and again, until the pipeline ends.
func flood(p raft.AppendPipeline, req *raft.AppendEntriesRequest, sent *atomic.Int32) <-chan error {
	ended := make(chan error, 1)
	go func() {
		for {
			if _, err := p.AppendEntries(req, new(raft.AppendEntriesResponse)); err != nil {
				ended <- err
				return
			}
			sent.Add(1)
		}
	}()
	return ended
}

func TestPipelineOutlivesTheDeadlineOfItsConnectionsLastRequest(t *testing.T) {
	c := startCluster(t, 2, nil)
	leader, lead := c.leader()
	to := c.others(leader)[0].self.server()
	used, err := leader.dialer.open(leader.ctx, to, channelRPC)
	require.NoError(t, err)
	require.NoError(t, used.SetDeadline(time.Now().Add(-time.Second)))
	transport := leader.transport
	transport.dialer = &dialer{timing: leader.timing} // so that nobody else takes the connection
	transport.dialer.idle.put(to.ID, used)

	p, err := transport.AppendEntriesPipeline(to.ID, to.Address)
	require.NoError(t, err)
	defer p.Close()
	last := leader.log.Last()
	_, err = p.AppendEntries(offer(lead.Term(), last.Index, last.Term, 0), new(raft.AppendEntriesResponse))
	require.NoError(t, err)
	select {
	case answer := <-p.Consumer():
		require.Equal(t, lead.Term(), answer.Response().Term)
	case <-p.(*pipeline).ctx.Done():
		require.NoError(t, context.Cause(p.(*pipeline).ctx))
	}
}

func TestTrapPipelineEndsWhenTheLibraryStopsReading(t *testing.T) {
	c := startCluster(t, 2, nil)
	leader, lead := c.leader()
	p := openPipeline(leader, c.others(leader)[0])
	defer p.Close()
	var sent atomic.Int32
	ended := flood(p, offer(lead.Term(), 1<<20, lead.Term(), 1<<20), &sent) // with an unsynced commit index, none is a repeat
	eventually(t, "the sender is at its limit", func() bool { return sent.Load() == maxUnanswered })
	require.False(t, (<-p.Consumer()).Response().Success) // the last answer that the library takes
	eventually(t, "the sender is released", func() bool { return len(ended) > 0 })
	require.ErrorIs(t, <-ended, errTurnedDown)
	require.EqualValues(t, maxUnanswered, sent.Load())
}

func TestIdlePipelineDoesNotRepeatItself(t *testing.T) {
	c := startCluster(t, 2, nil)
	leader, lead := c.leader()
	p := openPipeline(leader, c.others(leader)[0])
	defer p.Close()
	last := leader.log.Last()
	_, err := p.AppendEntries(offer(lead.Term(), last.Index, last.Term, 0), new(raft.AppendEntriesResponse))
	require.NoError(t, err)
	<-p.Consumer()

	idle := p.(*pipeline)
	idle.told.asked = time.Now().Add(time.Hour)
	require.True(t, idle.repeats(offer(lead.Term(), last.Index, last.Term, 0)))
	require.False(t, idle.repeats(offer(lead.Term(), last.Index, last.Term, 1)), "a new commit index")
	require.False(t, idle.repeats(offer(lead.Term(), last.Index+1, last.Term, 0)), "a new entry")
	idle.told.asked = time.Now().Add(-pulseInterval)
	require.False(t, idle.repeats(offer(lead.Term(), last.Index, last.Term, 0)), "the follower may have restarted")
}

func TestTrapBrokenPipelineIsNoContactWithTheFollower(t *testing.T) {
	c := startCluster(t, 3, nil)
	leader, lead := c.leader()
	follower := c.others(leader)[0]
	follower.hang(faultfs.Sync)
	index, _ := sendUntilWritten(c, leader, lead, c.nodes)
	p := openPipeline(leader, follower)
	defer p.Close()
	var sent atomic.Int32
	ended := flood(p, offer(lead.Term(), index, lead.Term(), 0), &sent)
	eventually(t, "requests are unanswered", func() bool { return sent.Load() > 0 })
	follower.kill()
	select {
	case <-p.Consumer():
		require.Fail(t, "the library would renew its lease")
	case err := <-ended:
		require.Error(t, err)
	}
	follower.start()
	c.requireMessages([]string{"x"})
}

func TestTrapClosedPipelineStillTakesItsAnswers(t *testing.T) {
	c := startCluster(t, 2, nil)
	leader, lead := c.leader()
	follower := c.others(leader)[0]
	follower.hang(faultfs.Sync)
	index, _ := sendUntilWritten(c, leader, lead, c.nodes)
	p := openPipeline(leader, follower).(*pipeline)
	_, err := p.AppendEntries(offer(lead.Term(), index, lead.Term(), 0), new(raft.AppendEntriesResponse))
	require.NoError(t, err)
	require.NoError(t, p.Close())
	follower.heal()
	eventually(t, "the request is answered", func() bool { return p.requests.Load() == 0 })
}

func TestTrapDeposedLeaderPipelinesNothing(t *testing.T) {
	c := startCluster(t, 2, nil)
	old, lead := c.leader()
	p := openPipeline(old, c.others(old)[0])
	defer p.Close()
	_, err := lead.Transfer("")
	require.NoError(t, err)
	_, err = p.AppendEntries(offer(lead.Term(), 1, 1, 0), new(raft.AppendEntriesResponse))
	require.ErrorIs(t, err, errDeposed)
}

func TestPipelineCountsUnansweredBytes(t *testing.T) {
	for name, c := range map[string]struct {
		free, unanswered int64
		waits            bool
	}{
		"room for both":       {2000, 1000, false},
		"room for one":        {1999, 1000, true},
		"too much on its way": {1 << 40, maxUnansweredBytes, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			p := &pipeline{transport: &transport{followers: new(followers)}, to: raft.Server{ID: "n1"}}
			p.ctx, p.end = context.WithCancelCause(t.Context())
			p.transport.followers.change("n1", 2, func(f *follower) { f.disk, f.reported = disk.State{Free: c.free}, true })
			p.requests.Store(1)
			p.bytes.Store(c.unanswered)
			turn := make(chan error, 1)
			go func() { turn <- p.awaitTurn(&exchange{req: offer(2, 1, 2, 0), size: 1000}) }()
			synctest.Wait()
			p.end(io.EOF)
			require.Equal(t, c.waits, <-turn != nil, name)
		})
	}
}
