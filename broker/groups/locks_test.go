package groups_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/broker"
	"github.com/keelmq/keelmq/broker/brokertest"
	"github.com/keelmq/keelmq/broker/groups"
	"github.com/keelmq/keelmq/fsm"
)

func lockRequest(b *brokertest.Broker, clientID string) groups.LockRequest {
	name := b.Options().BrokerName
	return groups.LockRequest{Group: "g", ClientID: clientID, Queues: []fsm.QueueName{
		{BrokerName: name, Topic: "t"}, {BrokerName: name, Topic: "t", QueueID: 9}, {BrokerName: "elsewhere", Topic: "t"},
	}}
}

func lock(t *testing.T, b *brokertest.Broker, clientID string) []fsm.QueueName {
	result, err := b.Groups.Lock(b.Admin, lockRequest(b, clientID))
	require.NoError(t, err)
	return result.Held
}

func TestALockHasOneHolderAcrossLeadershipsUntilItIsFreed(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	b.CreateTopic("t", 1)
	require.Equal(t, lockRequest(b, "a").Queues[:1], lock(t, b, "a"))
	before := b.Replica.Applied()
	require.Len(t, lock(t, b, "a"), 1)
	require.Greater(t, b.Replica.Applied(), before, "a renewal is in the log")

	b.Restart()
	require.NoError(t, b.Groups.Unlock(b.Admin, lockRequest(b, "b")))
	require.Empty(t, lock(t, b, "b"))
	require.NoError(t, b.Groups.Unlock(b.Admin, lockRequest(b, "a")))
	require.Len(t, lock(t, b, "b"), 1)
}

func TestALockThatIsNotRenewedExpires(t *testing.T) {
	t.Parallel()
	const lifetime = 200 * time.Millisecond
	b := brokertest.Start(t, func(o *broker.Options) { o.LockLifetime = lifetime })
	b.CreateTopic("t", 1)
	asked := time.Now()
	require.Len(t, lock(t, b, "a"), 1)
	b.Eventually(func() bool { return len(lock(t, b, "b")) == 1 }, "another client gets it")
	require.GreaterOrEqual(t, time.Since(asked), lifetime)
}
