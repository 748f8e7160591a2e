package raftlog

import (
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/faultfs"
)

func TestGroupFormsOnlyWhenAllPeersAreUp(t *testing.T) {
	c := newCluster(t, 3, nil)
	c.nodes[0].start()
	c.nodes[1].start()
	eventually(t, "the founder has asked many times", func() bool { return strings.Contains(c.nodes[0].logs.String(), "only when all its members are up") })
	require.Empty(t, c.nodes[0].GroupID())
	c.nodes[2].start()
	c.converge()
}

func TestWipedNodeIsANewMemberAndCannotVote(t *testing.T) {
	c := startCluster(t, 3, nil)
	leader, _ := c.leader()
	behind, wiped := c.others(leader)[0], c.others(leader)[1]
	behind.kill()
	sent := c.send(3, 10) // only the leader and the wiped node have these
	formerSelf := wiped.self.id()
	leader.kill()
	wiped.wipe()
	wiped.start()
	behind.start()

	request := &raft.RequestVoteRequest{RPCHeader: stranger, Term: 100}
	err := behind.transport.RequestVote(formerSelf, "", request, &raft.RequestVoteResponse{})
	require.ErrorContains(t, err, notExpected)
	behind.tryElections()
	require.Nil(t, behind.View().Leadership)

	leader.start()
	c.requireMessages(sent)
	require.False(t, behind.config.isMember(formerSelf))
}

func TestReplacingEveryNodeLosesNothing(t *testing.T) {
	c := startCluster(t, 3, nil)
	c.send(5, 30<<10)
	c.retain()
	c.send(5, 30<<10)
	c.converge()
	want, err := c.nodes[0].read()
	require.NoError(t, err)
	for _, m := range c.nodes {
		m.wipe()
		m.start()
		// It is killed midway, and has no vote until it has caught up.
		eventually(t, "it has the base", func() bool { return m.log.First() > 1 })
		m.kill()
		m.start()
		want = append(want, c.send(2, 30<<10)...)
		c.requireMessages(want)
		require.Len(t, m.config.members(), 3)
	}
}

func TestNewMemberHasNoVoteUntilItHasCaughtUp(t *testing.T) {
	c := startCluster(t, 2, nil)
	sent := c.send(2*closeEnough, 10)
	leader, lead := c.leader()
	joiner := c.add()
	joiner.start()
	_, err := joiner.self.join(leader.GroupID())
	require.NoError(t, err)
	joiner.hang(faultfs.Write)
	require.NoError(t, lead.AddMember(joiner.name, c.peers[joiner.name], false))
	joiner.awaitHungDisk(leader)
	require.Nil(t, lead.nextStep())
	require.Len(t, leader.config.voters(), 2)
	require.False(t, joiner.View().Ready)
	joiner.heal()
	c.requireMessages(sent)
}

func TestGrowFromOneToFiveAndBack(t *testing.T) {
	c := startCluster(t, 1, func(o *Options) { o.Peers = nil })
	sent := c.send(3, 30<<10)
	_, lead := c.leader()
	require.ErrorContains(t, lead.AddMember("n1", "127.0.0.1:1", false), "restart it with --peers")
	c.nodes[0].stop()
	c.tune = nil
	c.nodes[0].start()
	for range 4 {
		m := c.add()
		m.start()
		_, lead := c.leader()
		require.NoError(t, lead.AddMember(m.name, c.peers[m.name], false))
		sent = append(sent, c.send(1, 30<<10)...)
		c.requireMessages(sent)
	}
	for _, m := range c.nodes[:4] { // the leader first
		eventually(t, "it is removed", func() bool {
			_, lead := c.leader()
			err := lead.RemoveMember(m.name)
			require.True(t, err == nil || Repeatable(err) == ErrNotProposed, err) //nolint:errorlint // Repeatable returns it bare
			return err == nil
		})
		eventually(t, "it is no longer ready", func() bool { return !m.View().Ready })
		m.kill()
		sent = append(sent, c.send(1, 10)...)
		c.requireMessages(sent)
	}
	require.True(t, c.nodes[4].Alone())
}

func TestChangeThatWouldLoseTheQuorumIsRefused(t *testing.T) {
	c := startCluster(t, 3, func(o *Options) { o.LeaderIdle = 1500 * time.Millisecond })
	leader, lead := c.leader()
	down, up := c.others(leader)[0], c.others(leader)[1]
	down.kill()
	eventually(t, "the leader has noticed", func() bool { return len(leader.replica.ListedNodes()) == 2 })
	require.ErrorContains(t, lead.RemoveMember(up.name), "no majority")
	require.ErrorContains(t, lead.AddMember("n7", c.ports.Addr(7), false), "start n7 first")
	require.NoError(t, lead.RemoveMember(down.name))
	c.send(1, 10)
}

func TestAddressChangeOverridesStaleFlags(t *testing.T) {
	c := startCluster(t, 3, nil)
	leader, lead := c.leader()
	moved := c.others(leader)[0]
	id := moved.self.id()
	moved.stop()
	c.peers[moved.name] = c.ports.Addr(7) // the others keep running with the old one
	moved.start()
	require.NoError(t, lead.AddMember(moved.name, c.ports.Addr(7), false))
	c.requireMessages(c.send(2, 10))
	require.True(t, leader.config.isMember(id), "it is the same member, with its data")
}

func TestNodeOfAnotherGroupIsNeverTakenIn(t *testing.T) {
	c := startCluster(t, 2, nil)
	_, lead := c.leader()
	other := c.add()
	c.tune = func(o *Options) { o.Peers = map[string]string{o.Name: o.Peers[o.Name]} }
	other.start()
	eventually(t, "it has founded its own group", func() bool { return other.View().Ready })
	require.ErrorContains(t, lead.AddMember(other.name, c.peers[other.name], false), "belongs to another group")
}

func TestWrongFlagsAreRefused(t *testing.T) {
	c := startCluster(t, 2, nil)
	m := c.nodes[1]
	m.stop()
	for want, tune := range map[string]func(*Options){
		"belongs to member n1":        func(o *Options) { o.Name = "n0" },
		"start it with their --peers": func(o *Options) { o.Peers = nil },
	} {
		c.tune = tune
		_, err := m.open()
		require.ErrorContains(t, err, want)
	}
}
