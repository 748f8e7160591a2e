package raftlog

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/faultfs"
	"github.com/keelmq/keelmq/internal/peer"
	"github.com/keelmq/keelmq/store"
)

// What a follower may say and do between the write of an entry and its fsync.

// turnstile is a disk on which each fsync of a segment waits for its turn, while it is engaged.
type turnstile struct {
	store.FS
	engaged atomic.Bool
	waiting atomic.Int32
	turn    chan struct{}
}

type turnstileFile struct {
	store.File
	disk *turnstile
}

func (d *turnstile) OpenFile(path string, flag int) (store.File, error) {
	f, err := d.FS.OpenFile(path, flag)
	if err == nil && strings.HasSuffix(path, string(store.KindSegment)) {
		f = turnstileFile{f, d}
	}
	return f, err
}

func (f turnstileFile) Sync() error {
	if f.disk.engaged.Load() {
		f.disk.waiting.Add(1)
		<-f.disk.turn
	}
	return f.File.Sync()
}

// heldFollower has entry 1 synced. It has written entry 2, whose fsync waits at the turnstile.
type heldFollower struct {
	*member
	disk    *turnstile
	appends *line
}

func holdFollower(t *testing.T) heldFollower {
	disk := &turnstile{turn: make(chan struct{})}
	m := newCluster(t, 2, func(o *Options) { disk.FS, o.FS = o.FS, disk }).nodes[1]
	m.start()
	t.Cleanup(func() { close(disk.turn) })
	_, err := m.self.join("group")
	require.NoError(t, err)
	f := heldFollower{m, disk, m.openLine()}
	f.write(1)
	eventually(t, "the first entry is acknowledged", func() bool { return f.appends.answers.Load() == 1 })
	disk.engaged.Store(true)
	f.write(2)
	f.awaitFsync(1)
	return f
}

func (f heldFollower) write(index uint64) {
	entry := command(index, 2)
	entry.Extensions = make([]byte, 4)
	f.appends.send(msgAppend, encodeAppend(offer(2, index-1, f.log.Last().Term, 0, entry), 0)...)
	eventually(f.c.t, "the entry is written", func() bool { return f.log.Last().Index == index })
}

// awaitFsync returns when so many fsyncs have come to the turnstile, and what did not wait for the last is over.
func (f heldFollower) awaitFsync(count int32) {
	eventually(f.c.t, "an fsync waits", func() bool { return f.disk.waiting.Load() == count })
	f.awaitHungDisk(f.member)
}

// line is a connection to a member that counts the answers, and waits for none.
type line struct {
	t       *testing.T
	link    *link
	answers atomic.Int32
}

func (m *member) openLine() *line {
	c, _, err := m.dialer.dial(m.ctx, m.self.server(), channelRPC, hello{})
	require.NoError(m.c.t, err)
	require.NoError(m.c.t, c.SetDeadline(time.Time{}))
	l := &line{t: m.c.t, link: c}
	go func() {
		for kind, _, err := c.Receive(maxMessageSize); err == nil && kind != peer.KindError; kind, _, err = c.Receive(maxMessageSize) {
			l.answers.Add(1)
		}
	}()
	return l
}

func (l *line) send(kind peer.Kind, payload ...[]byte) {
	require.NoError(l.t, l.link.Send(kind, payload...))
}

func TestOneFsyncAnswersAllThatItCoversAndNoMore(t *testing.T) {
	f := holdFollower(t)
	for index := range uint64(8) {
		f.write(3 + index)
	}
	require.EqualValues(t, 1, f.appends.answers.Load(), "an entry was acknowledged before any fsync")

	f.disk.turn <- struct{}{}
	eventually(t, "the first fsync is answered for", func() bool { return f.appends.answers.Load() >= 2 })
	require.EqualValues(t, 2, f.log.Synced(), "it began before the other entries were written")
	f.awaitFsync(2)
	require.EqualValues(t, 2, f.appends.answers.Load())

	f.disk.turn <- struct{}{}
	eventually(t, "the second fsync answers the rest", func() bool { return f.appends.answers.Load() == 10 })
}

// The others commit each entry before the next is sent. If this follower stopped to apply
// those, each of its fsyncs would cover only a few, and it would fall far behind.
func TestSlowFollowerWritesOnWhileCommittedEntriesWaitForItsFsync(t *testing.T) {
	const last = 120 // the library's queue holds 128
	f := holdFollower(t)
	for index := uint64(3); index <= last; index++ {
		entry := command(index, 2)
		entry.Extensions = make([]byte, 4)
		f.appends.send(msgAppend, encodeAppend(offer(2, index-1, 2, 0, entry), index-1)...)
	}
	eventually(t, "all are written", func() bool { return f.log.Last().Index == last })
	f.disk.turn <- struct{}{}
	f.disk.turn <- struct{}{}
	eventually(t, "one more fsync answers them all", func() bool { return f.appends.answers.Load() == last })
}

func TestAnswersThatVouchForTheLogWaitForItsFsync(t *testing.T) {
	ballot := peer.Marshal(raft.RequestVoteRequest{RPCHeader: stranger, Term: 3, LastLogTerm: 2, LastLogIndex: 2, LeadershipTransfer: true})
	for name, request := range map[string]struct {
		kind    peer.Kind
		payload []byte
	}{
		"an append without entries": {msgAppend, encodeAppend(offer(2, 2, 2, 0), 0)[0]},
		"a vote":                    {msgVote, ballot},
		"a pre-vote":                {msgPreVote, ballot},
		"the end of the log":        {msgReach, []byte("{}")},
	} {
		t.Run(name, func(t *testing.T) {
			f := holdFollower(t)
			other := f.openLine()
			other.send(request.kind, request.payload)
			f.awaitFsync(1)
			require.Zero(t, other.answers.Load())
			f.disk.turn <- struct{}{}
			eventually(t, "it is answered", func() bool { return other.answers.Load() == 1 })
		})
	}
}

func TestUnsyncedLogIsNeitherPolledNorCanvassedWith(t *testing.T) {
	f := holdFollower(t)
	require.Equal(t, opinion{ID: f.self.id()}, f.elector.opinion())
	var asked atomic.Bool
	go func() { asked.Store(canvass(&f.transport, f.self.server(), msgTerm, &struct{}{}, new(uint64)) == nil) }()
	f.awaitFsync(1)
	require.False(t, asked.Load())
	f.disk.turn <- struct{}{}
	eventually(t, "it asks", asked.Load)
	eventually(t, "it has an opinion", func() bool { return f.elector.opinion().Log.Index == 2 })
}

func TestFollowerAppliesAndMarksOnlyWhatItHasSynced(t *testing.T) {
	f := holdFollower(t)
	f.appends.send(msgAppend, encodeAppend(offer(2, 2, 2, 0), 2)...)
	eventually(t, "it knows of the commit, and applies what is durable", func() bool { return f.replica.Applied() >= 1 })
	f.awaitFsync(1)
	require.NoError(t, f.replica.Mark())
	require.EqualValues(t, 1, f.replica.Applied())
	require.EqualValues(t, 1, f.log.Committed())
	f.disk.turn <- struct{}{}
	eventually(t, "it applies the rest", func() bool { return f.replica.Applied() == 2 })
}

func TestEntriesAreSyncedThoughTheirConnectionIsLost(t *testing.T) {
	f := holdFollower(t)
	f.write(3)
	f.write(4)
	require.NoError(t, f.appends.link.Close())
	f.disk.engaged.Store(false)
	f.disk.turn <- struct{}{}
	eventually(t, "all is durable", func() bool { return f.log.Synced() == 4 })
}

func TestHeartbeatsDoNotWaitForAnFsync(t *testing.T) {
	f := holdFollower(t)
	beats := f.openLine()
	beats.send(msgAppend, encodeAppend(offer(2, 0, 0, 0), 0)...)
	eventually(t, "it is answered", func() bool { return beats.answers.Load() == 1 })
}

func TestFollowerWhoseFsyncHasStalledKeepsNoLeaderInOffice(t *testing.T) {
	c := startCluster(t, 2, func(o *Options) { o.DiskStall = time.Second })
	leader, lead := c.leader()
	follower := c.others(leader)[0]
	follower.hang(faultfs.Sync)
	sendUntilWritten(c, leader, lead, c.nodes)
	eventually(t, "it has stalled", func() bool { return follower.View().stalled })
	_, err := follower.server.appendEntries(offer(lead.Term()-1, 0, 0, 0))
	require.ErrorIs(t, err, errStalled)
}
