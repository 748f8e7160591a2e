package popping_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/broker"
	"github.com/keelmq/keelmq/broker/brokertest"
	"github.com/keelmq/keelmq/broker/consuming"
	"github.com/keelmq/keelmq/broker/popping"
	"github.com/keelmq/keelmq/broker/topics"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
)

const deadLetters = message.DeadLetterPrefix + group

func (f *fixture) awaitDeadLetters(count int64) {
	f.t.Helper()
	f.Eventually(func() bool { return f.Replica.Extent(deadLetters, 0).Max == count }, "the dead letters")
}

func TestAMessageIsADeadLetterAfterItsLastAttempt(t *testing.T) {
	f := start(t)
	f.configure(func(s *fsm.GroupSettings) { s.RetryMaxTimes, s.Orderly = 1, true })
	f.store("a1", "a2")
	c := f.consumer()
	c.Request.Invisible = time.Millisecond
	requireBodies(t, c.Await(), "a1", "a2")
	requireBodies(t, c.Await(), "a1") // a2 keeps its last attempt
	f.awaitDeadLetters(1)
	dead := f.Messages(deadLetters, 0)[0]
	require.Equal(t, []any{"a1", topic, int32(2)}, []any{string(dead.Body), dead.Properties.Get(message.PropertyRetryTopic), dead.ReconsumeTimes})

	c.Request.Invisible = time.Hour
	last := requireBodies(t, c.Await(), "a2")[0]
	for range 2 {
		require.NoError(t, f.Popping.DeadLetter(f.Admin, group, topic, last.Handle))
	}
	require.Equal(t, []string{"a1", "a2"}, f.Bodies(deadLetters, 0))
	require.Zero(t, f.Replica.Backlog(group, topic))
	require.Equal(t, int32(1), f.ConnectPopper(f.Admin, "auditors", deadLetters).Await()[0].Attempt, "attempts are counted for each group")

	c.Request.WithRetries = true
	held := f.hold(c)
	_, _, err := f.Producing.Redrive(f.Admin, group, 0, 1)
	require.NoError(t, err)
	again := requireBodies(t, f.await(held), "a1")[0]
	require.Equal(t, []any{topic, int32(1)}, []any{again.Record.Topic, again.Attempt})
	require.NoError(t, c.Acknowledge(again))
	require.Zero(t, f.Replica.PopUsage(group, "").InFlight)
}

func TestADeadLetterThatCannotBeStoredStaysInFlight(t *testing.T) {
	f := start(t)
	closed := topics.Plain(deadLetters, 1)
	closed.Perm = message.PermRead
	require.NoError(t, f.Topics.Update(f.Admin, closed, ""))
	f.store("a")
	got := f.consumer().Receive()[0]
	brokertest.Refused(t, message.Forbidden, f.Popping.DeadLetter(f.Admin, group, topic, got.Handle))
	require.Equal(t, int64(1), f.Replica.PopTotals().InFlight)
}

func TestGroupsWithLikeNamesShareNothing(t *testing.T) {
	f := start(t)
	var consumers []*brokertest.Popper
	for _, names := range [][2]string{{"a_b", "c"}, {"a", "b_c"}} {
		f.CreateTopic(names[1], 1)
		f.Producer(f.Admin).Store(brokertest.Message(names[1], names[1]))
		c := f.ConnectPopper(f.Admin, names[0], names[1])
		require.NoError(t, c.Hide(c.Receive()[0], 0, false))
		consumers = append(consumers, c)
	}
	requireBodies(t, consumers[0].Receive(), "c")
	requireBodies(t, consumers[1].Receive(), "b_c")
}

func TestAResetMovesTheGroupAndEndsItsFlights(t *testing.T) {
	f := start(t)
	f.store("a", "b")
	c := f.consumer()
	c.Join(group, "member", topic)
	before := c.Receive()
	held := f.hold(c)
	require.NoError(t, c.Reader.Reset(f.Admin, group, topic, []consuming.Move{{To: 1}}))
	after := requireBodies(t, f.await(held), "b")
	require.Equal(t, int32(1), after[0].Attempt)
	require.ErrorIs(t, c.Acknowledge(before[1]), popping.ErrStaleHandle)
	require.Equal(t, fsm.GroupOffset{Offset: 1, Stored: true}, f.Replica.GroupOffset(queue))
	require.Equal(t, int64(1), f.Replica.PopTotals().InFlight)
}

func TestDeletionEndsFlightsAndOutdatesHandles(t *testing.T) {
	f := start(t)
	f.store("old")
	c := f.consumer()
	old := c.Receive()
	require.NoError(t, f.Topics.Delete(f.Admin, topic))
	require.Zero(t, f.Replica.PopTotals().InFlight)
	f.CreateTopic(topic, 1)
	f.store("new")
	got := requireBodies(t, c.Receive(), "new")
	require.ErrorIs(t, c.Acknowledge(old...), popping.ErrStaleHandle)

	require.NoError(t, f.Groups.Delete(f.Admin, group, false))
	require.NoError(t, c.Hide(got[0], 0, false))
	require.Equal(t, int32(2), c.Receive()[0].Attempt, "what is in flight stays with the offsets")
	require.NoError(t, f.Groups.Delete(f.Admin, group, true))
	require.Zero(t, f.Replica.PopTotals().InFlight)
	require.Equal(t, int32(1), c.Receive()[0].Attempt)
}

func TestRetentionKeepsWhatIsInFlight(t *testing.T) {
	f := start(t)
	f.store("kept")
	got := requireBodies(t, f.consumer().Receive(), "kept")
	f.store("unread")
	// Retention is short only between the receives: one whose message is moved just then gets nothing.
	f.RestartWith(func(o *broker.Options) { o.Retention = 100 * time.Millisecond })
	for range 2 { // the copy is copied too
		_, open := f.Replica.SegmentStarts()
		f.Eventually(func() bool {
			oldest, _ := f.Replica.SegmentStarts()
			extent := f.Replica.Extent(topic, 0)
			return oldest > open && extent.Min == extent.Max
		}, "retention drops the segment")
	}
	f.RestartWith(func(o *broker.Options) { o.Retention = time.Hour })
	c := f.consumer()
	require.Empty(t, c.Receive())
	require.NoError(t, c.Hide(got[0], 0, false))
	again := requireBodies(t, c.Await(), "kept")
	require.Equal(t, got[0].Record.QueueOffset, again[0].Record.QueueOffset)
	require.NoError(t, c.Acknowledge(again...))
	require.Zero(t, f.Replica.PopTotals().KeptBytes)

	late := f.ConnectPopper(f.Admin, "late", topic)
	require.Empty(t, late.Receive())
	require.Equal(t, f.Replica.Extent(topic, 0).Max, f.Replica.GroupOffset(fsm.GroupQueue{Group: "late", Topic: topic}).Offset)
}
