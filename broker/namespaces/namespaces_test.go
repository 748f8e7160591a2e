package namespaces_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/broker/brokertest"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
)

func TestANameBelongsToItsFirstNamespaceUntilItIsDeleted(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	b.CreateTopic("t", 1)
	require.NoError(t, b.Groups.Update(b.Admin, fsm.DefaultGroupSettings("g")))
	require.NoError(t, b.Namespaces.Check(b.Admin, "live", "g", "t"), "which takes nothing")
	require.NoError(t, b.Namespaces.Claim(b.Admin, "staging", "g", "t", message.TraceTopic))

	for _, err := range []error{
		b.Namespaces.Claim(b.Admin, "live", "", "t"), b.Namespaces.Check(b.Admin, "live", "g"),
		b.Namespaces.Check(b.Admin, "live", "", message.DeadLetterPrefix+"g"),
	} {
		brokertest.Refused(t, message.Forbidden, err)
		require.ErrorContains(t, err, `belongs to namespaceV2 "staging"`)
	}
	require.NoError(t, b.Namespaces.Claim(b.Admin, "", "g", "t"))
	require.NoError(t, b.Namespaces.Claim(b.Admin, "live", message.ToolsGroup, message.TraceTopic))
	err := b.Namespaces.Check(b.Account("stranger", nil, nil), "live", "g")
	require.ErrorContains(t, err, "may not use group", "it does not learn the owner")

	require.NoError(t, b.Groups.Delete(b.Admin, "g", true))
	require.NoError(t, b.Namespaces.Claim(b.Admin, "live", "g"))
}
