package raftlog

import (
	"net"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/faultfs"
	"github.com/keelmq/keelmq/internal/peer"
)

// In these tests no timer could ever start an election: only channel events can.
func noTimers(o *Options) { o.LeaderIdle = 2 * patience }

func TestClosedChannelElectsTheLongestLog(t *testing.T) {
	c := startCluster(t, 3, nil)
	old, _ := c.leader()
	behind, ahead := c.others(old)[0], c.others(old)[1] // a tie would go to the lower name
	behind.kill()
	sent := c.send(3, 10)
	term := old.View().Term
	old.kill()
	behind.start()
	leader, lead := c.leader()
	require.Equal(t, ahead.name, leader.name)
	require.Equal(t, term+1, lead.Term())
	c.requireMessages(sent)
}

func TestElectionNeedsNoTimer(t *testing.T) {
	c := newCluster(t, 3, noTimers)
	for _, m := range c.nodes {
		m.start()
	}
	old, lead := c.leader()
	eventually(t, "both followers watch", func() bool { return len(old.replica.ListedNodes()) == 3 })
	old.kill()
	_, next := c.leader()
	require.Greater(t, next.Term(), lead.Term())
}

func TestNoElectionWhenOneFollowerLosesTheLeader(t *testing.T) {
	c := startCluster(t, 3, nil)
	leader, lead := c.leader()
	follower := c.others(leader)[0]
	for range 3 {
		cut(leader, follower, true)
		eventually(t, "it has lost the leader", func() bool { return follower.View().Leader == "" })
		follower.tryElections()
		c.send(1, 10)
		cut(leader, follower, false)
		follower.kill()
		follower.start()
		c.converge()
	}
	require.NoError(t, lead.Barrier())
	require.Equal(t, lead.Term(), follower.View().Term)
}

func TestCampaignIsOnlyForAVotingFollowerOfThatTerm(t *testing.T) {
	c := startCluster(t, 3, nil)
	leader, lead := c.leader()
	observer := c.add()
	observer.start()
	require.NoError(t, lead.AddMember(observer.name, c.peers[observer.name], true))
	eventually(t, "the observer follows", func() bool { return observer.View().Leader != "" && len(observer.config.members()) == 4 })
	for m, term := range map[*member]uint64{leader: lead.Term(), observer: lead.Term(), c.others(leader)[0]: lead.Term() - 1} {
		_, err := m.elector.takeOver(&term)
		require.Error(t, err, m.name)
	}
	require.NoError(t, lead.Barrier())
}

func TestTransferLeavesNoOutcomeUnknown(t *testing.T) {
	c := startCluster(t, 3, nil)
	var mu sync.Mutex
	var acknowledged int
	for range 5 {
		old, lead := c.leader()
		var senders sync.WaitGroup
		for range 8 {
			senders.Go(func() {
				for {
					_, err := lead.Do(appendOf("x"))
					if err != nil {
						if err != ErrNotProposed { //nolint:errorlint // it must be nothing else
							t.Error(err)
						}
						return
					}
					mu.Lock()
					acknowledged++
					mu.Unlock()
				}
			})
		}
		target := c.others(old)[0]
		name, err := lead.Transfer(target.name)
		require.NoError(t, err)
		require.Equal(t, target.name, name)
		senders.Wait()
	}
	c.converge()
	stored, err := c.nodes[0].read()
	require.NoError(t, err)
	require.Len(t, stored, acknowledged)
}

func TestFailedTransferGoesOnLeading(t *testing.T) {
	c := startCluster(t, 3, func(o *Options) { o.LeaderIdle = 1500 * time.Millisecond })
	leader, lead := c.leader()
	_, err := lead.Transfer("nobody")
	require.ErrorContains(t, err, `no voter named "nobody"`)

	target := c.others(leader)[0]
	target.hang(faultfs.Write)
	c.send(1, 10)
	_, err = lead.Transfer(target.name)
	require.ErrorContains(t, err, "did not receive the last entries")
	c.send(1, 10)
}

func TestPeerPortTurnsAwayWhatIsNotAPeer(t *testing.T) {
	c := startCluster(t, 3, nil)
	conn, err := net.Dial("tcp", c.peers["n0"])
	require.NoError(t, err)
	defer conn.Close()
	_, err = conn.Write([]byte("GET / HTTP/1.1\r\n\r\n"))
	require.NoError(t, err)
	_, err = conn.Read(make([]byte, 1))
	require.Error(t, err)
	c.requireMessages(c.send(1, 10))
}

func TestLongerLogTakesOverFromACandidateThatCannotWin(t *testing.T) {
	c := startCluster(t, 3, nil)
	old, _ := c.leader()
	behind, ahead := c.others(old)[0], c.others(old)[1]
	behind.kill()
	c.send(1, 10)
	ahead.kill()
	old.kill()
	c.tune = noTimers
	behind.start()
	_, err := behind.elector.takeOver(new(behind.raft.Load().CurrentTerm()))
	require.NoError(t, err)
	ahead.start()
	leader, _ := c.leader()
	require.Equal(t, ahead.name, leader.name)
}

func TestVoteGoesToACandidateWhosePromotionIsNewsHere(t *testing.T) {
	c := startCluster(t, 1, nil)
	m, lead := c.leader()
	payload, err := m.server.answer(msgVote, peer.Marshal(raft.RequestVoteRequest{
		RPCHeader: stranger, Term: lead.Term() + 1, LastLogTerm: lead.Term(), LastLogIndex: 1000, LeadershipTransfer: true,
	}), stranger)
	require.NoError(t, err)
	require.Contains(t, string(payload), `"Granted":true`)
}
