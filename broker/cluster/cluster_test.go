package cluster_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/broker/brokertest"
	"github.com/keelmq/keelmq/message"
)

func TestRefusals(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	_, err := b.Cluster.Manage(b.Account("user", nil, nil))
	brokertest.Refused(t, message.Forbidden, err)

	manager, err := b.Cluster.Manage(b.Admin)
	require.NoError(t, err)
	brokertest.Refused(t, message.Invalid, manager.AddMember("n1", "no port", false))
	require.ErrorContains(t, manager.RemoveMember("stranger"), "stranger")
	require.Equal(t, []string{"n0"}, b.Group.MemberNames())
}
