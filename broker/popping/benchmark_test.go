package popping_test

import (
	"fmt"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/broker"
	"github.com/keelmq/keelmq/broker/brokertest"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
)

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the second empties the pools
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// BenchmarkReceive receives and acknowledges 32 messages while others are in flight. Its MiB/million is what
// those take in one replica. With order, each has a message group of its own.
func BenchmarkReceive(b *testing.B) {
	const batch, queues = 32, 4
	for _, ordered := range []bool{false, true} {
		for _, inFlight := range []int{1000, 1_000_000} {
			b.Run(fmt.Sprintf("ordered=%v/inFlight=%d", ordered, inFlight), func(b *testing.B) {
				node := brokertest.Start(b, func(o *broker.Options) { o.SegmentSize = 256 << 20 })
				node.CreateTopic(topic, queues)
				stored := 0
				store := func(count int) {
					for end := stored + count; stored < end; {
						var commands fsm.Commands
						for ; stored < end && len(commands) < 1<<20; stored++ {
							properties := message.Properties("").With(message.PropertyMessageGroup, strconv.Itoa(stored))
							commands = commands.Append(&message.Record{Topic: topic, QueueID: int32(stored / batch % queues), Properties: properties})
						}
						_, err := node.Lead.Do(commands)
						require.NoError(b, err)
					}
				}
				store(inFlight)
				c := node.ConnectPopper(node.Admin, group, topic)
				c.Request.Ordered, c.Request.MaxCount, c.Request.Invisible = ordered, fsm.MaxDelivered, time.Hour
				before := liveHeap()
				for got := 0; got < inFlight; {
					got += len(c.Receive())
				}
				grown := liveHeap() - before

				c.Request.MaxCount = batch
				for left := 0; b.Loop(); left-- {
					if left == 0 {
						b.StopTimer()
						left = 1000
						store(left * batch)
						b.StartTimer()
					}
					got := c.Receive()
					require.Len(b, got, batch)
					require.NoError(b, c.Acknowledge(got...))
				}
				if inFlight == 1_000_000 {
					b.ReportMetric(float64(grown)/(1<<20), "MiB/million")
				}
			})
		}
	}
}
