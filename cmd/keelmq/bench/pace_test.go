package bench

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/keelmqtest"
)

func TestPaceKeepsItsScheduleThroughAStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		epoch := time.Now()
		var got [][2]int64
		for i, due := range Pace(epoch, 4) {
			if got = append(got, [2]int64{due.Milliseconds(), time.Since(epoch).Milliseconds()}); i == 1 {
				time.Sleep(600 * time.Millisecond)
			} else if i == 4 {
				break
			}
		}
		assert.Equal(t, [][2]int64{{0, 0}, {250, 250}, {500, 850}, {750, 850}, {1000, 1000}}, got)
	})
}

func TestPacedMessagesHaveKeysOfTheirOwn(t *testing.T) {
	ctx, mq := t.Context(), keelmqtest.Start(t).Client()
	var acknowledged atomic.Int64
	o := Options{Topic: "t", Queues: 1, Size: 40, Batch: 1, Connections: 2, Pull: 7, Duration: time.Second, Rate: 50, Keys: true, Acknowledged: &acknowledged}
	result, err := measured(ctx, EndToEnd, mq, o)
	require.NoError(t, err)
	assert.Positive(t, acknowledged.Load())
	assert.LessOrEqual(t, float64(result.Messages), result.Seconds*float64(o.Rate)+1)

	first, err := mq.MessagesAt(ctx, o.Topic, 0, 0)
	require.NoError(t, err)
	found, err := mq.MessagesByKey(ctx, o.Topic, first[0].Keys()[0])
	require.NoError(t, err)
	assert.Len(t, found, 1)
}
