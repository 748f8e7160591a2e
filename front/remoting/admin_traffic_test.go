package remotingfront

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestCountingAllocatesNothing(t *testing.T) {
	traffic, topic := newTraffic(1<<30), strings.Repeat("orders", 2)
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		traffic.stored(topic, storePlan{}, 1, 100)
		traffic.noteReader(traffic.flow(flowKey{topic: topic, group: topic}), 1000, topic)
	}))
}

func TestWindowsForgetOldTraffic(t *testing.T) {
	f, start := new(flow), time.Now().Add(-2*time.Hour)
	for at := time.Duration(0); at < 2*time.Hour; at += sampleInterval {
		f.sample(start.Add(at))
		if at < 30*time.Minute {
			f.add(5, 0)
		}
	}
	for w, want := range map[window]int64{oneMinute: 0, oneHour: 0, oneDay: 1800} {
		flowed, _ := f.during(w)
		assert.Equal(t, want, flowed.messages, "window %d", w)
	}
}
