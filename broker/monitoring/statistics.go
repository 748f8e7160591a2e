package monitoring

import (
	"cmp"
	"slices"
	"time"

	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/topics"
	"github.com/keelmq/keelmq/broker/traffic"
	"github.com/keelmq/keelmq/fsm"
)

// Times here are store times in epoch ms, and zero where there is no such message.
// Rates are messages a second, over the last minute.

// TopicStats is what a topic holds.
type TopicStats struct {
	// Queues is by ID.
	Queues []QueueStats
	Rate   float64
}

// QueueStats is what a queue holds.
type QueueStats struct {
	fsm.QueueRange
	Newest int64
}

// TopicStats returns a topic's statistics.
func (r *Reports) TopicStats(who access.Principal, topic string) (TopicStats, error) {
	if err := who.MaySeeTopic(topic); err != nil {
		return TopicStats{}, err
	}
	ranges, records := r.replica.QueueRanges(topic), r.replica.Records()
	if len(ranges) == 0 {
		return TopicStats{}, topics.NotFound(topic)
	}
	stats := TopicStats{Rate: traffic.Rate(traffic.OneMinute, r.traffic.Into(topic)...)}
	for id, offsets := range ranges {
		newest, err := records.StoreTime(topic, int32(id), offsets.Max-1)
		if err != nil {
			return TopicStats{}, err
		}
		stats.Queues = append(stats.Queues, QueueStats{offsets, newest})
	}
	return stats, nil
}

// ConsumeQuery asks how far a group has come.
type ConsumeQuery struct {
	Group string
	// Topics, if empty, is all of the group's.
	Topics []string
	// OnlyQueue, unless negative, leaves out the other queues. Queue 0 stays, to show which topics the group reads.
	OnlyQueue int32
	// About, if set, is the offset of a message in OnlyQueue whose state is wanted.
	About *int64
}

// ConsumeStats is the answer.
type ConsumeStats struct {
	Queues []ConsumedQueue
	Rate   float64
}

// ConsumedQueue is a group's progress in a queue, and the time of the last message that it consumed.
type ConsumedQueue struct {
	fsm.QueueProgress
	Consumed int64
	// These say what POP has done with the message that the query is about.
	Delivered, Acknowledged bool
}

// ConsumeStats answers a ConsumeQuery.
func (r *Reports) ConsumeStats(who access.Principal, q ConsumeQuery) (stats ConsumeStats, err error) {
	named := slices.Compact(slices.Sorted(slices.Values(q.Topics)))
	err = who.MaySeeGroup(q.Group, "")
	for i := 0; i < len(named) && err == nil; i++ {
		err = who.MaySeeTopic(named[i])
	}
	if err != nil {
		return stats, err
	}
	records := r.replica.Records()
	for _, p := range r.replica.GroupProgress(q.Group, named...) {
		if q.OnlyQueue >= 0 && p.Queue != q.OnlyQueue && p.Queue != 0 {
			continue
		}
		consumed, err := records.StoreTime(p.Topic, p.Queue, p.Committed-1)
		if err != nil {
			return ConsumeStats{}, err
		}
		queue := ConsumedQueue{QueueProgress: p, Consumed: consumed}
		if q.About != nil && p.Queue == q.OnlyQueue {
			at := fsm.GroupQueue{Group: q.Group, Topic: p.Topic, Queue: p.Queue}
			queue.Delivered, queue.Acknowledged = r.replica.AwaitsAcknowledgement(at, *q.About), r.replica.Acknowledged(at, *q.About)
		}
		stats.Queues = append(stats.Queues, queue)
		if p.Queue == 0 {
			stats.Rate += traffic.Rate(traffic.OneMinute, r.traffic.OutOf(p.Topic, q.Group)...)
		}
	}
	return stats, nil
}

// TimeSpan is a group's progress in a queue, in time.
type TimeSpan struct {
	Queue                    int32
	Oldest, Newest, Consumed int64
	// Waited is the age of the oldest waiting message.
	Waited time.Duration
}

// TimeSpans returns one for each of a topic's queues.
func (r *Reports) TimeSpans(who access.Principal, group, topic string) (spans []TimeSpan, err error) {
	if err := who.MaySeeGroup(group, topic); err != nil {
		return nil, err
	}
	progress, ranges, records := r.replica.GroupProgress(group, topic), r.replica.QueueRanges(topic), r.replica.Records()
	if len(ranges) == 0 {
		return nil, topics.NotFound(topic)
	}
	for _, p := range progress[:min(len(progress), len(ranges))] {
		at := func(offset int64) int64 {
			ms, readErr := records.StoreTime(topic, p.Queue, offset)
			err = cmp.Or(err, readErr)
			return ms
		}
		since, readErr := waitingSince(records, p)
		err = cmp.Or(err, readErr)
		spans = append(spans, TimeSpan{p.Queue, at(ranges[p.Queue].Min), at(p.End - 1), at(p.Committed - 1), r.monitor.since(since)})
	}
	return spans, err
}
