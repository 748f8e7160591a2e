package fsm

import (
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func (p *Pending) addTimer(t Timer) {
	p.occupy(Segment{}, t.Location)
	p.insert(row{Handle: t.Handle, Location: t.Location}, []string{"", "a", "%RETRY%b"}[t.Owner])
}

func TestTimersAgreeWithAMap(t *testing.T) {
	random, pending, model := rand.New(rand.NewPCG(1, 2)), newPending(), map[Handle]Timer{}
	pending.limit = 1
	agree := func(p *Pending, model map[Handle]Timer) {
		want := slices.SortedFunc(maps.Values(model), func(a, b Timer) int { return a.Compare(b.Handle) })
		var got []Timer
		for after := (Handle{}); ; after = got[len(got)-1].Handle {
			page := p.Soonest(after, 50, func(*Owner) bool { return true })
			if len(page) == 0 {
				break
			}
			got = append(got, page...)
		}
		require.Equal(t, want, got)
		var usage Usage
		for _, timer := range want {
			usage = usage.plus(Usage{Timers: 1, Memory: TimerMemory, Bytes: int64(timer.Location.Size)})
		}
		require.Equal(t, usage, p.Total())
		require.Equal(t, append(want, Timer{})[0].Due, p.NextDue())
	}
	for _, putsInTen := range []int{9, 5, 1, 0, 7} {
		snapshot, then := pending.clone(), maps.Clone(model)
		for range 10_000 {
			position := random.Int64N(30)
			h := Handle{Due: 1 + random.Int64N(30)<<36, Position: position << 50, Owner: uint32(position % 3)}
			want, present := model[h]
			got, found := pending.timer(h)
			require.True(t, got == want && found == present)
			require.Equal(t, present, pending.remove(h))
			delete(model, h)
			if random.IntN(10) < putsInTen {
				model[h] = Timer{h, Location{Position: random.Int64N(1 << 60), Size: 1 + random.Uint32N(1<<31)}}
				pending.addTimer(model[h])
			}
		}
		decoded := newPending()
		require.NoError(t, decoded.decode(pending.append(nil)))
		agree(&pending, model)
		agree(&decoded, model)
		agree(&snapshot, then)
	}
}

func TestRecallsLeaveNoShortRuns(t *testing.T) {
	const count = 4800
	pending := newPending()
	for i := range int64(count) {
		pending.addTimer(Timer{Handle{Due: 1, Position: i}, Location{Position: i, Size: 1}})
	}
	for i := range int64(count) {
		if i%12 != 0 {
			pending.remove(Handle{Due: 1, Position: i})
		}
	}
	require.LessOrEqual(t, pending.timers.runs.Len(), count/12/shortRun+1)
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// BenchmarkPendingHeap reports what TimerMemory and HalfMemory stand for.
func BenchmarkPendingHeap(b *testing.B) {
	const count = 1_000_000
	for name, due := range map[string]func(i int64) int64{
		"timers over a year": func(int64) int64 { return 1 + rand.Int64N(365<<26) },
		"timers in order":    func(i int64) int64 { return 1 + i/100 },
		"halves":             func(int64) int64 { return 0 },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				before, pending := liveHeap(), newPending()
				for i := range int64(count) {
					pending.addTimer(Timer{Handle{Due: due(i), Position: i << 10, Owner: 1}, Location{Position: i << 10, Size: 1 << 10}})
				}
				b.ReportMetric((liveHeap()-before)/count, "bytes/record")
				runtime.KeepAlive(pending)
			}
		})
	}
}

func BenchmarkLoadTenMillionTimers(b *testing.B) {
	const count = 10_000_000
	var out rows
	out.put(count)
	for i := range int64(count) {
		position := rand.Int64N(1 << 36)
		out.putRecord(Handle{Due: 1 + i*3000, Position: position}, Location{Position: position, Size: 1 << 10})
	}
	out.put(0, 0)
	for b.Loop() {
		pending := newPending()
		require.NoError(b, pending.decode(out.b))
		require.Equal(b, count, pending.Total().Timers)
	}
}
