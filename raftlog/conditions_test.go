package raftlog

import (
	"context"
	"net"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"
)

// A check that something has not happened first waits for one of these, each of which
// gives it its chance to.

// tryElections has a member that has lost its leader poll the voters several times. It
// returns only when none of those polls has led to an election.
func (m *member) tryElections() {
	m.c.t.Helper()
	hasLost := func() bool { return m.elector.opinion().Lost }
	for range 5 {
		eventually(m.c.t, "it has no leader, and none is being elected", hasLost)
		m.elector.elect(m.View(), minPollPause)
	}
	eventually(m.c.t, "it still has none", hasLost)
}

// awaitHungDisk waits until a write or fsync of the member is under way, and it has answered
// many of the caller's requests since. An answer that did not wait for the disk is there by then.
func (m *member) awaitHungDisk(caller *member) {
	m.c.t.Helper()
	eventually(m.c.t, "the disk is busy", func() bool {
		_, busy := m.log.Activity()
		return busy
	})
	ctx, cancel := context.WithTimeout(m.ctx, patience)
	defer cancel()
	for range 100 {
		require.NoError(m.c.t, call(ctx, &caller.dialer, m.self.server(), msgTerm, &struct{}{}, new(uint64)))
	}
}

// passMainLoop returns when the library's main loop has turned away a request of an old term.
func (m *member) passMainLoop() {
	_, err := deliver[raft.AppendEntriesResponse](&m.inbox, raft.RPC{Command: &raft.AppendEntriesRequest{RPCHeader: ownHeader}}, nil)
	require.NoError(m.c.t, err)
}

// hangUp stands at the address of a member that is down, until it has closed so many connections.
func (m *member) hangUp(calls int) {
	listener, err := net.Listen("tcp", m.c.peers[m.name])
	require.NoError(m.c.t, err)
	defer listener.Close()
	for range calls {
		conn, err := listener.Accept()
		require.NoError(m.c.t, err)
		conn.Close()
	}
}
