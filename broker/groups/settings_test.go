package groups_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/broker"
	"github.com/keelmq/keelmq/broker/brokertest"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
)

func TestWithoutAutoCreationAGroupLastsFromItsCreationToItsDeletion(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t, func(o *broker.Options) { o.AutoCreateGroups = false })
	c, settings := b.ConnectConsumer(b.Admin), fsm.DefaultGroupSettings("g")
	brokertest.Refused(t, message.NoGroup, c.Heartbeat("g", "a"))
	require.NoError(t, b.Groups.Check(message.ToolsGroup))
	require.NoError(t, b.Groups.Update(b.Admin, settings))
	c.Join("g", "a", "t")

	settings.RetryQueues = 3
	require.NoError(t, b.Groups.Update(b.Admin, settings))
	retries, _ := b.Topics.Get(message.RetryTopicPrefix + "g")
	require.EqualValues(t, 3, retries.ReadQueues)
	all, err := b.Groups.List(b.Admin)
	require.NoError(t, err)
	require.Equal(t, []fsm.GroupSettings{settings}, all)

	require.NoError(t, b.Groups.Delete(b.Admin, "g", false))
	brokertest.Refused(t, message.NoGroup, c.Heartbeat("g", "a"))
	all, err = b.Groups.List(b.Admin)
	require.NoError(t, err)
	require.Empty(t, all)
}
