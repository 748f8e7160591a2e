package memory

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestGreedyUsersLeaveRoomForTheNext(t *testing.T) {
	const limit = 1 << 20
	var used, own int64
	for user := range 100 {
		for own = 0; MayGrow(own, used, limit); own++ {
			used++
		}
		if user == 0 {
			require.EqualValues(t, limit/2, own)
		}
	}
	require.Greater(t, limit-used, int64(limit/220))
	require.Greater(t, own, int64(30))
}
