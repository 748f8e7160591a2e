package quotas_test

import (
	"maps"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/brokertest"
	"github.com/keelmq/keelmq/broker/quotas"
)

func TestAQuotaSharesItsRoomAndCountsOnlyBeforeARefusal(t *testing.T) {
	applied, inFlight, counts := map[string]int{"old": 10}, map[string]int{}, 0
	b := brokertest.Start(t)
	accounts := map[string]access.Principal{"a": b.Account("a", nil, nil), "b": b.Account("b", nil, nil)}
	q := &quotas.Quota{Limit: 100, What: "things"}
	q.Count = func(visit func(string, int)) {
		counts++
		for name, size := range applied {
			visit(name, size)
		}
	}
	q.Settle = func() error {
		maps.Copy(applied, inFlight)
		clear(inFlight)
		return nil
	}
	take := func(account, name string, size, used int) error {
		err := q.Take(accounts[account], name, size)
		if err == nil {
			inFlight[name] = used
		}
		return err
	}
	require.NoError(t, take("a", "a1", 20, 5))
	require.NoError(t, take("a", "a2", 20, 20))
	require.Equal(t, 1, counts)
	require.NoError(t, take("a", "a3", 15, 15), "the first took less than it asked for")
	require.ErrorContains(t, take("a", "a4", 10, 10), `account "a" has its share (40 B)`)
	require.ErrorContains(t, take("b", "a3", 10, 25), `account "a"`, "a thing has one payer")
	require.NoError(t, take("b", "b1", 10, 10))
	require.NoError(t, take("a", "a3", 0, 15), "what adds nothing is never refused")
	delete(applied, "a2")
	require.Eventually(t, func() bool { return take("a", "a4", 10, 10) == nil }, time.Minute, time.Millisecond)
}
