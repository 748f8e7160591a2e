package fsm

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestHoldingsFollowRetentionAndStayBounded(t *testing.T) {
	const charges, size = 1500, 1 << 20
	a, hog := &applier{replicaState: newState()}, DiskUser{"topic", "hog"}
	for i := range int64(charges) {
		ChargeDisk{Position: (i + 1) * size, Charges: []Charge{{DiskUser{"topic", fmt.Sprint(i)}, size / 2}}}.apply(a)
		if i >= charges/2 { // it comes when the table is full
			ChargeDisk{Position: (i + 1) * size, Charges: []Charge{{hog, size / 2}}}.apply(a)
		}
	}
	require.Len(t, a.Holdings, maxHoldings)
	at, found := findHolding(a.Holdings, hog)
	require.True(t, found)
	require.Len(t, a.Holdings[at].Parts, maxParts)
	require.InEpsilon(t, charges/2*size/2, a.Holdings[at].after(0), 0.01)
	require.InEpsilon(t, charges/4*size/2, a.Holdings[at].after(charges*3/4*size), 0.01)

	a.Open.Position = charges*size + 1
	ChargeDisk{}.apply(a)
	require.Empty(t, a.Holdings)
}
