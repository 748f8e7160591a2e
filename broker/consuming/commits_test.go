package consuming_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/broker"
	"github.com/keelmq/keelmq/broker/brokertest"
	"github.com/keelmq/keelmq/broker/consuming"
	"github.com/keelmq/keelmq/broker/topics"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
)

func TestPullIsRefusedWhileItsOffsetHasNoRoom(t *testing.T) {
	t.Parallel()
	f := fixture{brokertest.Start(t, func(o *broker.Options) { o.Memory = 32 << 20 }), t}
	f.CreateTopic(queue.Topic, 1)
	f.store("a", "b")
	c := f.member()
	// Where there are no accounts, the group's share is that of the connection which made it.
	const queues = 16000
	require.NoError(t, f.Lead.Change(fsm.PutTopic{Config: topics.Plain("filler", queues)}))
	var commits fsm.Commands
	for id := range int32(queues) {
		commits = commits.CommitOffset(queue.Group, "filler", id, 0)
	}
	_, err := f.Lead.Do(commits)
	require.NoError(t, err)
	require.Error(t, f.Groups.ReserveOffsets(c.Who, queue.Group, "unknown", make([]int32, 10*queues)...), "this makes the quota count")

	o := <-pullWith(c, consuming.PullRequest{Offset: 1, Commits: true, CommitOffset: 1})
	brokertest.Refused(t, message.Forbidden, o.err)
	require.ErrorContains(t, o.err, "no room for more consumer groups, offsets")

	require.NoError(t, f.Lead.Change(fsm.DeleteTopic{Name: "filler"}))
	f.Eventually(func() bool {
		return (<-pullWith(c, consuming.PullRequest{Offset: 1, Commits: true, CommitOffset: 1})).err == nil
	}, "pulls go on once there is room")
	f.Eventually(func() bool { return f.Replica.GroupOffset(queue).Offset == 1 }, "the offset is stored")
}
