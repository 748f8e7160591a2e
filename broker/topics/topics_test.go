package topics_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/broker/brokertest"
	"github.com/keelmq/keelmq/broker/topics"
	"github.com/keelmq/keelmq/message"
)

func TestATopicIsCreatedChangedAndDeleted(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	require.NoError(t, b.Topics.Update(b.Admin, topics.Plain("orders", 2), "+message.type=FIFO"))
	require.NoError(t, b.Topics.Update(b.Admin, topics.Plain("orders", 4), ""))
	want := topics.Plain("orders", 4)
	want.Attributes = map[string]string{"message.type": "FIFO"}
	settings, err := b.Topics.Describe(b.Admin, "orders")
	require.NoError(t, err)
	require.Equal(t, want, settings)

	user := b.Account("user", acl.Rights{acl.Others: acl.PubSub}, nil)
	brokertest.Refused(t, message.Forbidden, b.Topics.Update(user, want, ""))
	brokertest.Refused(t, message.Forbidden, b.Topics.Delete(user, "orders"))
	brokertest.Refused(t, message.Invalid, b.Topics.Update(b.Admin, want, "+cleanup.policy=COMPACTION"))
	brokertest.Refused(t, message.Invalid, b.Topics.Update(b.Admin, topics.Plain("orders", message.MaxQueuesPerTopic+1), ""))

	require.NoError(t, b.Topics.Delete(b.Admin, "orders"))
	_, err = b.Topics.Describe(b.Admin, "orders")
	brokertest.Refused(t, message.NoTopic, err)
}

func TestSystemTopicsExistAndCannotBeChanged(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	for _, name := range message.StandingTopics("DefaultCluster", "broker-a") {
		_, err := b.Topics.Describe(b.Admin, name)
		require.NoError(t, err)
		brokertest.Refused(t, message.Invalid, b.Topics.Delete(b.Admin, name))
	}
	for _, name := range message.ClosedTopics() {
		brokertest.Refused(t, message.Invalid, b.Topics.Update(b.Admin, topics.Plain(name, 1), ""))
	}
}
