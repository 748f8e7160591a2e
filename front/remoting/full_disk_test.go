package remotingfront_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/faultfs"
	"github.com/keelmq/keelmq/keelmqtest"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/node"
	"github.com/keelmq/keelmq/remoting"
	"github.com/keelmq/keelmq/store"
)

func containsAll(text string, parts ...string) bool {
	return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
}

func diskOf(size int64) keelmqtest.Option {
	return func(o *node.Options) { o.FS.(*faultfs.FS).Limit(o.DataDir, size) }
}

// resize sets how much is free on a node's disk.
func (c *testCluster) resize(name string, free int64) {
	o := c.nodes[name]
	o.FS.(*faultfs.FS).Limit(o.DataDir, faultfs.Usage(o.DataDir)+free)
}

func (k *rawConn) trySend(size int, properties ...string) *remoting.Command {
	k.t.Helper()
	reply := k.call(remoting.SendMessageV2, make([]byte, size), sendFields(ordersTopic, properties...)...)
	if reply.Code != remoting.Success {
		require.Equal(k.t, remoting.ServiceNotAvailable, reply.Code, reply.Remark)
		require.Regexp(k.t, `the disk of n\d:\S+ is full`, reply.Remark)
	}
	return reply
}

// fill sends until the group says that its disks are full, and returns the positions.
func (k *rawConn) fill(properties ...string) (positions []int64) {
	for size := 64 << 10; k.status().DiskFull == ""; {
		if reply := k.trySend(size, properties...); reply.Code == remoting.Success {
			positions = append(positions, k.receipt(reply).position)
		} else {
			size = max(size/2, 1<<10)
		}
	}
	return positions
}

func (k *rawConn) phaseOf(name string) string {
	members := k.status().Members
	return members[slices.IndexFunc(members, func(m remoting.MemberStatus) bool { return m.Name == name })].Phase
}

// awaitCatchUp sends until a member has all that was sent before.
func (k *rawConn) awaitCatchUp(name string) {
	before := k.status().LastIndex
	k.until(name+" goes on", func() bool {
		k.send(filler)
		return slices.ContainsFunc(k.status().Members, func(m remoting.MemberStatus) bool { return m.Name == name && m.Match > before })
	})
}

// leaveBehind fills a follower's disk for good, while k sends.
func (c *testCluster) leaveBehind(follower string, k *rawConn) {
	c.resize(follower, 0)
	c.until("it takes no part", func() bool {
		k.send(filler)
		return k.phaseOf(follower) == remoting.PhaseFull
	})
	for range 32 { // more than the room that it may still free by itself
		k.send(filler)
	}
}

// takeReserve is another program that gets every block which a node has or gives up.
func (c *testCluster) takeReserve(name string) {
	c.resize(name, -faultfs.Usage(c.nodes[name].DataDir)+1)
	require.NoError(c.t, os.Truncate(filepath.Join(c.nodes[name].DataDir, store.ReserveName), 0))
}

var filler = strings.Repeat("x", 64<<10)

func TestFullMinorityCostsOnlyItsOwnPart(t *testing.T) {
	c := startCluster(t, 3)
	full, k := c.leader(), c.dial(c.follower())
	c.resize(full, 0)
	c.until("it hands over, uses its reserve up, and takes no part", func() bool {
		reply := k.call(remoting.SendMessageV2, []byte(filler), sendFields(ordersTopic)...)
		if !strings.Contains(reply.Remark, "no leader can be reached") { // a handover on a busy machine can outlast a node's patience
			require.NoError(t, reply.Err())
		}
		c.leader()
		return k.phaseOf(full) == remoting.PhaseFull
	})
	k.send("goes on")
	c.resize(full, 1<<30)
	k.awaitCatchUp(full)
}

func TestReadsGoOnWhenOnlyAFullFollowerIsLeft(t *testing.T) {
	c := startCluster(t, 3)
	leader, full := c.leader(), c.follower()
	k := c.dial(leader)
	c.leaveBehind(full, k)
	end := k.offset(remoting.GetMaxOffset, ordersTopic, 0)
	require.NoError(t, c.Kill(slices.DeleteFunc(c.names(), func(name string) bool { return name == leader || name == full })[0]))
	c.until("sends are refused", func() bool { return k.status().DiskFull != "" })
	require.Contains(t, k.trySend(1).Remark, "the disk of "+full)
	require.Equal(t, end, k.offset(remoting.GetMaxOffset, ordersTopic, 0))
	c.resize(full, 1<<30)
	c.until("sends resume", func() bool { return k.trySend(1).Code == remoting.Success })
}

func TestWriteWaitsForRoom(t *testing.T) {
	c := startCluster(t, 3)
	full, k := c.follower(), c.dial(c.leader())
	c.takeReserve(full)
	c.until("it takes no part", func() bool {
		k.send(filler)
		return k.phaseOf(full) == remoting.PhaseFull
	})
	c.resize(full, 1<<30)
	k.awaitCatchUp(full)
}

func TestFullFollowerShedsWhatTheLeaderHasDropped(t *testing.T) {
	c := startCluster(t, 3, func(o *node.Options) { o.RetentionSize = 2 << 20 })
	full, k := c.follower(), c.dial(c.leader())
	for range 30 {
		k.send(filler)
	}
	k.awaitCatchUp(full)
	require.NoError(t, c.Kill(full))
	c.takeReserve(full)
	c.resize(full, 0)
	k.send(filler)
	started := make(chan error, 1)
	go func() { started <- c.Restart(c.ctx(), full) }()
	c.until("it takes no part", func() bool { return k.phaseOf(full) == remoting.PhaseFull })
	k.awaitCatchUp(full)
	c.resize(full, 1<<30)
	require.NoError(t, <-started)
}

func TestWhatWasAcceptedCanBeFinished(t *testing.T) {
	c := startCluster(t, 3, diskOf(40<<20), func(o *node.Options) { o.SegmentSize = 1 << 20 })
	k := c.dial(c.follower())
	halves := k.fill("TRAN_MSG=true", "PGROUP="+shopGroup)
	require.Greater(t, len(halves), 32)
	for _, half := range halves {
		k.decide(half, message.SysCommit)
	}
	require.EqualValues(t, len(halves), k.offset(remoting.GetMaxOffset, ordersTopic, 0))

	// The last byte goes, and all restart. Consumers still drain.
	for name := range c.nodes {
		c.resize(name, 0)
	}
	restartMembers(c)
	k = c.dial(c.follower())
	require.Equal(t, remoting.ServiceNotAvailable, k.trySend(1).Code)
	require.NotEmpty(t, k.read(ordersTopic))
	for offset := range len(halves) + 1 {
		k.must(remoting.UpdateConsumerOffset, nil, "consumerGroup", shopGroup, "topic", ordersTopic, "queueId", 0, "commitOffset", offset)
	}
	require.EqualValues(t, len(halves), k.offset(remoting.QueryConsumerOffset, ordersTopic, 0))
	for name := range c.nodes {
		c.resize(name, 1<<30)
	}
	c.until("sends resume", func() bool { return k.trySend(1).Code == remoting.Success })
}

func TestEndlessSmallWritesStopShortOfTheLastByte(t *testing.T) {
	c := startCluster(t, 1)
	k := c.dial("n0")
	k.send("kept")
	c.resize("n0", 0)
	// Each change of a subscription is logged.
	expression := strings.Repeat("t", 30<<10)
	for i := 0; ; i++ {
		beat := remoting.HeartbeatData{ClientID: "c", Consumers: []remoting.ConsumerData{{
			Group: shopGroup, Subscriptions: []remoting.Subscription{{Topic: ordersTopic, Expression: fmt.Sprint(expression, i)}},
		}}}
		if err := k.call(remoting.Heartbeat, remoting.Marshal(beat)).Err(); err != nil {
			require.ErrorContains(t, err, "is full")
			break
		}
	}
	require.NoError(t, c.Kill("n0"))
	require.NoError(t, c.Restart(c.ctx(), "n0"))
	k = c.dial("n0")
	k.holds(ordersTopic, "kept")
	k.must(remoting.DeleteTopicInBroker, nil, "topic", ordersTopic)
}

func TestRetentionCarriesTimersOnAFullDisk(t *testing.T) {
	c := startCluster(t, 1, diskOf(20<<20), func(o *node.Options) { o.Retention = time.Second })
	k := c.dial("n0")
	timers := k.fill("TIMER_DELAY_SEC=3600")
	require.Greater(t, len(timers), 20)
	for range 2 {
		last := k.status().LastIndex
		c.until("retention has passed them all", func() bool { return k.status().FirstIndex > last })
	}
	c.pass(oneDay)
	c.until("all fire", func() bool { return k.offset(remoting.GetMaxOffset, ordersTopic, 0) == int64(len(timers)) })
	c.until("sends resume", func() bool { return k.trySend(64<<10).Code == remoting.Success })
}

func TestManyKeysEndASegmentEarly(t *testing.T) {
	c := startCluster(t, 1, func(o *node.Options) { o.SegmentSize = 1 << 30 })
	k := c.dial("n0")
	keys := "KEYS=" + strings.Repeat("k ", 15_000)
	for range 300 { // 36 MB of index
		k.send("m", keys)
	}
	segments, err := filepath.Glob(filepath.Join(c.nodes["n0"].DataDir, "*.seg"))
	require.NoError(t, err)
	require.Len(t, segments, 2)
}
