package quotas_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/brokertest"
	"github.com/keelmq/keelmq/broker/quotas"
	"github.com/keelmq/keelmq/message"
)

func TestATenantAtItsShareLeavesRoomForOthers(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	things := map[string]int{}
	quota := &quotas.Quota{Limit: 1000, What: "things", Settle: b.Lead.Barrier, Count: func(visit func(string, int)) {
		for name, size := range things {
			visit(name, size)
		}
	}}
	add := func(who access.Principal) error {
		name := fmt.Sprint(len(things))
		err := quota.Take(who, name, 10)
		if err == nil {
			things[name] = 10
		}
		return err
	}
	greedy := b.Account("greedy", nil, nil)
	var err error
	for err == nil {
		err = add(greedy)
	}
	brokertest.Refused(t, message.Forbidden, err)
	require.ErrorContains(t, err, `account "greedy"`)
	require.NoError(t, quota.Take(greedy, "0", 0), "what adds nothing")
	require.NoError(t, add(b.Account("modest", nil, nil)))
}
