package traffic

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestCountingAllocatesNothing(t *testing.T) {
	counters, topic := New(1<<30), strings.Repeat("orders", 2)
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		counters.Stored(topic, Normal, 1, 100)
		counters.Delivered(counters.Pulling(topic, topic, 1000, topic), 1, 100)
	}))
}

func TestWindowsForgetOldTraffic(t *testing.T) {
	f, start := new(Flow), time.Now().Add(-2*time.Hour)
	for at := time.Duration(0); at < 2*time.Hour; at += SampleInterval {
		f.sample(start.Add(at))
		if at < 30*time.Minute {
			f.add(5, 0)
		}
	}
	for w, want := range map[Window]int64{OneMinute: 0, OneHour: 0, OneDay: 1800} {
		flowed, _ := f.During(w)
		assert.Equal(t, want, flowed.Messages, "window %d", w)
	}
}

func TestFlowsBeyondTheLimitCountOnlyTowardsTheTotal(t *testing.T) {
	counters := New(32 * flowMemory)
	counters.Stored("first", Normal, 1, 10)
	counters.Stored("second", Normal, 2, 20)
	assert.Len(t, counters.Into("first"), 1)
	assert.Empty(t, counters.Into("second"))
	assert.Equal(t, Tally{Messages: 3, Bytes: 30, Requests: 2}, counters.In.Total())
}
