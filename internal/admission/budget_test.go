package admission

import (
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAnAllowanceReturnsWhatItHadOnceItIsGone(t *testing.T) {
	budget := NewBudget(1000)
	greedy := budget.Allowance(10)
	require.True(t, greedy.Take(500))
	require.False(t, greedy.Take(20))
	require.False(t, budget.Allowance(10).Take(400))
	runtime.KeepAlive(greedy)
	require.Eventually(t, func() bool {
		runtime.GC()
		return budget.Allowance(10).Take(400)
	}, time.Minute, time.Millisecond)
	require.True(t, NewBudget(0).Allowance(10).Take(10))
}
