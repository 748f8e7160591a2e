package memory

import (
	"runtime"
	"testing"
	"time"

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

func TestAnAllowanceReturnsWhatItHadOnceItIsGone(t *testing.T) {
	room := NewRoom(1000, 10)
	greedy := room.Allowance()
	require.True(t, greedy.Take(500))
	require.False(t, greedy.Take(20))
	require.False(t, room.Allowance().Take(400))
	runtime.KeepAlive(greedy)
	require.Eventually(t, func() bool {
		runtime.GC()
		return room.Allowance().Take(400)
	}, time.Minute, time.Millisecond)
	require.True(t, NewRoom(0, 10).Allowance().Take(10))
}
