package consuming

import (
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/admission"
)

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // for the pools
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestFiltersAreChargedForWhatTheyTake(t *testing.T) {
	for text, perByte := range map[filterText]int{
		{fsm.ExpressionTag, strings.Repeat("a||", 20_000)}:                     tagFilterMemory,
		{fsm.ExpressionSQL92, strings.Repeat("a=1or ", 10_000) + "a=1"}:        sqlFilterMemory,
		{fsm.ExpressionSQL92, "a in(" + strings.Repeat("'',", 20_000) + "'')"}: sqlFilterMemory,
	} {
		var filters sharedFilters
		notes := admission.NewRequests(admission.PlanFor(1 << 30)).Notes()
		before := liveHeap()
		compiled, err := filters.get(text, notes)
		require.NoError(t, err)
		require.LessOrEqual(t, (liveHeap()-before)/len(text.expression), perByte, "%.20s", text.expression)
		again, _ := filters.get(text, notes)
		require.Same(t, compiled, again)
	}
}
