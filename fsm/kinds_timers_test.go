package fsm

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestKindsTimersAgreeWithAMap(t *testing.T) {
	random, pending, model := rand.New(rand.NewPCG(1, 2)), newPending(), map[Handle]Timer{}
	agree := func(p *Pending, model map[Handle]Timer) {
		var got []Timer
		p.Timers.Ascend(func(timer Timer) bool {
			got = append(got, timer)
			return true
		})
		require.Equal(t, slices.SortedFunc(maps.Values(model), func(a, b Timer) int {
			return cmp.Or(cmp.Compare(a.Due, b.Due), cmp.Compare(a.Position, b.Position))
		}), got)
		require.Equal(t, len(model), p.Timers.Len())
	}
	for _, putsInTen := range []int{9, 5, 1, 0, 7} {
		snapshot, then := pending.clone(), maps.Clone(model)
		for range 10_000 {
			h := Handle{Due: 1 + random.Int64N(30)<<36, Position: random.Int64N(30) << 50}
			want, present := model[h]
			got, found := pending.Timers.get(h)
			require.True(t, got == want && found == present)
			if random.IntN(10) < putsInTen {
				model[h] = Timer{h, Place{Position: random.Int64N(1 << 60), Size: random.Uint32()}}
				pending.Timers.put(model[h])
				continue
			}
			got, found = pending.Timers.remove(h)
			require.True(t, got == want && found == present)
			delete(model, h)
		}
		decoded := newPending()
		require.NoError(t, decoded.decode(pending.append(nil)))
		agree(&pending, model)
		agree(&decoded, model)
		agree(&snapshot, then)
	}
}

// BenchmarkKindsTimerHeap reports the live heap of a million timers spread over a year.
func BenchmarkKindsTimerHeap(b *testing.B) {
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc) / (1 << 20)
	}
	for b.Loop() {
		before, pending := heap(), newPending()
		for i := range int64(1_000_000) {
			pending.Timers.put(Timer{Handle{Due: 1 + rand.Int64N(365<<26), Position: i << 10}, Place{Position: i << 10, Size: 1 << 10}})
		}
		b.ReportMetric(heap()-before, "MiB")
		runtime.KeepAlive(pending)
	}
}
