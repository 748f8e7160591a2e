package client

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/keelmq/keelmq/message"
)

func TestEveryQueueHasExactlyOneOwner(t *testing.T) {
	for count := range 20 {
		queues := make([]Queue, count)
		for i := range queues {
			queues[i].QueueID = int32(i)
		}
		for members := 1; members < 12; members++ {
			for _, roundRobin := range []bool{false, true} {
				var all []Queue
				for index := range members {
					share := allocate(queues, index, members, roundRobin)
					require.Len(t, share, (count+members-1-index)/members)
					require.True(t, slices.IsSortedFunc(share, Queue.Compare))
					all = append(all, share...)
				}
				require.ElementsMatch(t, queues, all)
			}
		}
	}
}

func TestProgressIsTheOldestUnfinishedOffset(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		q := &claim{consumer: new(Consumer), open: true, endAt: 1 << 40}
		var unfinished []int64
		var out []*Delivery
		t.Repeat(map[string]func(*rapid.T){
			"fetch": func(t *rapid.T) {
				var fetched []Delivery
				next := q.fetchAt
				for _, matches := range rapid.SliceOfN(rapid.Bool(), 0, 5).Draw(t, "matches") {
					if matches {
						fetched, unfinished = append(fetched, Delivery{Offset: next}), append(unfinished, next)
					}
					next++
				}
				q.append(fetched, next)
			},
			"take": func(*rapid.T) {
				if q.hasOffer() {
					out = append(out, q.handOut())
				}
			},
			"ack": func(t *rapid.T) {
				if len(out) == 0 {
					return
				}
				d := rapid.SampledFrom(out).Draw(t, "message")
				if !d.settled && d.epoch == q.epoch {
					unfinished = slices.DeleteFunc(unfinished, func(offset int64) bool { return offset == d.Offset })
				}
				d.Ack()
			},
			"seek": func(t *rapid.T) {
				q.reset(rapid.Int64Range(0, 20).Draw(t, "offset"))
				unfinished = nil
			},
			"": func(t *rapid.T) { require.Equal(t, append(slices.Clip(unfinished), q.fetchAt)[0], q.progress()) },
		})
	})
}

func TestMessageIDs(t *testing.T) {
	var ids idSource
	january := time.Date(2026, 1, 1, 0, 0, 1, 0, time.UTC)
	first, second := string(ids.append(nil, january)), string(ids.append(nil, january))
	require.Regexp(t, "^[0-9A-F]{8}[89A-F][0-9A-F]{11}000003E80001$", first)
	require.Equal(t, first[:28]+"0002", second)
	ids.counter = 0
	require.NotEqual(t, first, string(ids.append(nil, january.AddDate(0, 1, 0))), "the same time and counter in another month")
}

func TestExpansionIsBounded(t *testing.T) {
	for _, codec := range []Compression{Zlib, LZ4, Zstd} {
		c := compressor{codec: codec}
		bomb, sysFlag, err := c.compress(make([]byte, message.MaxExpandedSize+1))
		require.NoError(t, err)
		require.NotZero(t, sysFlag&message.SysCompressed)
		_, err = expand(bomb, sysFlag)
		require.ErrorContains(t, err, "more than")
	}
}

func TestMessagesAreSpreadEvenWhileNoQueueWorks(t *testing.T) {
	topic := topicLanes{lanes: []*lane{{}, {}, {}}}
	picks := func() (counts [3]int) {
		for range 6 {
			counts[slices.Index(topic.lanes, topic.pick(""))]++
		}
		return counts
	}
	topic.lanes[0].failing.Store(true)
	require.Equal(t, [3]int{0, 3, 3}, picks())
	topic.lanes[1].failing.Store(true)
	topic.lanes[2].failing.Store(true)
	require.Equal(t, [3]int{2, 2, 2}, picks())
}
