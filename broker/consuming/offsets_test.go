package consuming_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/broker/brokertest"
	"github.com/keelmq/keelmq/broker/consuming"
	"github.com/keelmq/keelmq/message"
)

func (f fixture) startOf(c *brokertest.Consumer, mayGuess bool) consuming.Start {
	start, err := c.Reader.GroupOffset(c.Who, queue, mayGuess)
	require.NoError(f.t, err)
	return start
}

func TestAGroupGoesOnFromItsCommit(t *testing.T) {
	f := start(t)
	f.store("a", "b")
	c := f.member()
	require.Equal(t, consuming.Start{}, f.startOf(c, false))
	require.Equal(t, consuming.Start{Settled: true}, f.startOf(c, true))
	brokertest.Refused(t, message.Invalid, commit(c, 3))
	brokertest.Refused(t, message.Invalid, commit(c, -1))
	require.NoError(t, commit(c, 1))
	<-pullWith(c, consuming.PullRequest{Offset: 2, Commits: true, CommitOffset: 2})
	f.Eventually(func() bool { return f.startOf(c, false).Offset == 2 }, "the pull's offset is stored")

	f.Restart()
	require.Equal(t, consuming.Start{Offset: 2, Settled: true}, f.startOf(f.member(), false))
}

func TestAResetOutlivesLateCommitsUntilItIsFollowed(t *testing.T) {
	f := start(t)
	f.store("a", "b", "c")
	c := f.member()
	require.NoError(t, commit(c, 3))
	moves, err := f.Consuming.PlanReset(f.Admin, consuming.ResetRequest{Group: queue.Group, Topic: queue.Topic, Queue: consuming.Unset, Time: consuming.Unset, Offset: 1})
	require.NoError(t, err)
	require.Equal(t, []consuming.Move{{From: 3, To: 1}}, moves)
	held := hold(c, 3)
	require.NoError(t, c.Reader.Reset(f.Admin, queue.Group, queue.Topic, moves))
	require.Equal(t, movedTo(1), <-held)

	require.NoError(t, commit(c, 3))
	require.EqualValues(t, 1, f.Replica.GroupOffset(queue).Offset)
	require.Equal(t, found(3, "b", "c"), pull(c, 1))
	require.NoError(t, commit(c, 3))
	require.EqualValues(t, 3, f.Replica.GroupOffset(queue).Offset)
}

func TestAnOffsetFromAnEarlierLifeSkipsNothing(t *testing.T) {
	f := start(t)
	f.store("old", "old")
	require.Equal(t, found(2, "old", "old"), pull(f.member(), 0))
	require.NoError(t, f.Topics.Delete(f.Admin, queue.Topic))
	f.CreateTopic(queue.Topic, 1)
	f.store("a", "b", "c")

	f.Restart()
	c := f.member()
	brokertest.Refused(t, message.Invalid, commit(c, 2))
	require.Equal(t, movedTo(0), pull(c, 2))
	require.Equal(t, found(3, "a", "b", "c"), pull(c, 0))
	require.NoError(t, commit(c, 3))
}

func TestAKeyWithSpacesIsFound(t *testing.T) {
	f := start(t)
	f.store("order 7", "order 70", "order")
	records, err := f.Consuming.ByKey(f.Admin, consuming.KeyQuery{Topic: queue.Topic, Key: "order 7", End: 1 << 62, MaxCount: 8})
	require.NoError(t, err)
	var found message.Record
	rest, err := found.Decode(records)
	require.NoError(t, err)
	require.Equal(t, "order 7", string(found.Body))
	require.Empty(t, rest)
}

func TestMessagesAreFoundByKeyPositionAndTime(t *testing.T) {
	f := start(t)
	f.store("a", "b")
	records, err := f.Consuming.ByKey(f.Admin, consuming.KeyQuery{Topic: queue.Topic, Key: "b", End: 1 << 62, MaxCount: 8})
	require.NoError(t, err)
	var byKey message.Record
	rest, err := byKey.Decode(records)
	require.NoError(t, err)
	require.Empty(t, rest)
	byPosition, err := f.Consuming.ByPosition(f.Admin, byKey.Position)
	require.NoError(t, err)
	require.Equal(t, "b", string(byPosition.Body))

	c := f.member()
	for last, want := range map[bool]int64{false: 2, true: 1} {
		offset, err := c.Reader.OffsetByTime(f.Admin, queue.Topic, 0, byKey.StoreTime+1, last)
		require.NoError(t, err)
		require.Equal(t, want, offset)
	}
}
