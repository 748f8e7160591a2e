package raftlog

import (
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"
)

// grownCluster is a node alone that has grown to three, and keeps its first flags.
func grownCluster(t *testing.T) (c *cluster, first *member, sent []string) {
	c = startCluster(t, 1, func(o *Options) { o.Peers = nil })
	first = c.nodes[0]
	first.stop()
	c.tune = func(o *Options) {
		if o.Name == first.name {
			o.Peers = map[string]string{o.Name: o.Peers[o.Name]}
		}
	}
	first.start()
	for range 2 {
		m := c.add()
		m.start()
		_, lead := c.leader()
		require.NoError(t, lead.AddMember(m.name, c.peers[m.name], false))
		c.converge()
	}
	sent = c.send(2, 10)
	c.converge()
	return c, first, sent
}

func TestReplacedFirstNodeListensBeforeItFounds(t *testing.T) {
	c, first, sent := grownCluster(t)
	first.wipe()
	c.leader()
	first.start()
	c.requireMessages(sent)
	require.Len(t, first.config.members(), 3)
}

func TestGroupFoundedByMistakeGivesWay(t *testing.T) {
	c, first, sent := grownCluster(t)
	first.wipe()
	for _, m := range c.nodes[1:] {
		m.stop()
	}
	first.start()
	c.createTopic()
	acknowledged := c.send(2, 20)

	for _, m := range c.nodes[1:] {
		m.start()
	}
	<-first.Done()
	require.ErrorContains(t, first.Err(), "founded a second group by mistake")
	first.kill()
	_, err := first.open()
	require.ErrorContains(t, err, "founded a second group by mistake")

	flags := c.tune
	c.tune = func(o *Options) { o.Peers = nil }
	first.start()
	eventually(t, "it serves alone", func() bool { return first.View().Ready })
	got, err := first.read()
	require.NoError(t, err)
	require.Equal(t, acknowledged, got)

	first.wipe()
	c.tune = flags
	first.start()
	c.requireMessages(sent)
}

func TestRecoveredGroupDoesNotGiveWayToItsOldMembers(t *testing.T) {
	c := startCluster(t, 3, nil)
	recovered := c.nodes[0]
	recovered.stop()
	require.NoError(t, Refound(recovered.dir, recovered.name, nil, time.Now()))
	leader, _ := c.leader()
	recovered.start()
	eventually(t, "it serves", func() bool { return recovered.View().Ready })
	_, _, err := leader.dialer.dial(t.Context(), raft.Server{ID: raft.ServerID(recovered.name)}, channelRPC, hello{})
	require.ErrorContains(t, err, notExpected)
	require.NoError(t, recovered.Err())
}
