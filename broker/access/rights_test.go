package access_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/broker/brokertest"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
)

func TestRightsFollowTheAccountAndEachRefusalCountsOnce(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	who := b.Account("shop", acl.Rights{"orders": acl.Pub, "stock": acl.Sub}, acl.Rights{"billing": acl.Sub})
	for _, err := range []error{
		who.MaySend("orders"), who.MaySend(message.TraceTopic), who.MayReadAs("billing", "stock"), who.MayRead("%RETRY%billing"),
		who.MayReadAs(message.ToolsGroup, "stock"), who.MaySeeTopic("stock"), who.MaySeeGroup("billing", "orders"), b.Admin.MayRead("other"),
	} {
		require.NoError(t, err)
	}
	require.Error(t, who.Quiet().MaySend("stock"))
	require.Zero(t, b.Gate.Refusals())

	refusals := []error{
		who.MaySend("stock"), who.MayRead("orders"), who.MayRead(message.TraceTopic), who.MayRead("%DLQ%billing"), who.MayReadAs("other", "stock"),
		who.MaySeeTopic("other"), who.MayHave(&message.Record{Topic: "orders"}), who.MayDecide("stock"), who.Needs(acl.Monitor),
	}
	for _, err := range refusals {
		brokertest.Refused(t, message.Forbidden, err)
	}
	require.EqualValues(t, len(refusals), b.Gate.Refusals())

	require.NoError(t, b.Lead.Change(fsm.ChangeAccounts{Delete: []string{"shop"}}))
	_, err := who.Current()
	require.Error(t, err)
}
