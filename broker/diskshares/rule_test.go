package diskshares

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestGreedyHoldersLeaveRoomForTheNext(t *testing.T) {
	const total, size = 100 << 30, 64 << 10
	var held int64
	free := int64(total)
	for holder := range 20 {
		for held = 0; mayGrow(held+size, free-size, total, firstShare); held += size {
			free -= size
		}
		if holder == 0 {
			require.Greater(t, held, int64(total*95/100))
		}
	}
	require.Positive(t, held)
	require.Greater(t, free, int64(10<<20))
}
