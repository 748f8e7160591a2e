package consuming

import (
	"errors"

	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/fsm"
)

// Start is where a group goes on in a queue.
type Start struct {
	Offset int64
	// Settled says that the consumer must start at Offset. Otherwise the group has no offset, and the
	// consumer chooses one, unless AllNew says that all from Offset on is news to the group.
	Settled, AllNew bool
}

// GroupOffset returns a group's offset in a queue. If it has none and mayGuess is set, that is the
// queue's start wherever a consumer that chose for itself could miss messages.
func (r *Reader) GroupOffset(who access.Principal, at fsm.GroupQueue, mayGuess bool) (Start, error) {
	if err := who.MaySeeGroup(at.Group, at.Topic); err != nil {
		return Start{}, err
	}
	h := r.consuming.replica.History(at, "")
	if h.Reset != 0 {
		r.tellOfReset(at, h.Reset)
	}
	if h.Stored || !h.Exists() {
		return Start{Offset: h.Offset, Settled: h.Stored}, nil
	}
	// All of a queue that is younger than the group's interest in the topic is news to it.
	start := Start{Offset: h.Min, AllNew: h.OlderThanQueue && (!h.StartsByTime || h.HasOffsets)}
	// So is all that has come since a restore, or since the topic was made anew.
	if !start.AllNew && h.UsedEarlier {
		start.AllNew = true
		if h.Min > 0 || h.StartsByTime {
			start.Offset = h.StartOfLife
		}
	}
	start.Settled = mayGuess && (start.AllNew || h.Min == 0 && !h.StartsByTime)
	if !start.Settled && !start.AllNew && h.Restored && h.HasMembers {
		// The consumer will choose an offset, and may pull through another connection than this one.
		r.consuming.logFollower(who, fsm.Follow{Group: at.Group, Topic: at.Topic, Queue: at.Queue, Life: h.Life.Index})
	}
	return start, nil
}

// MinOffset returns a queue's first offset. Like the two methods below, it gives zero for a
// queue that does not exist: clients ask before the first send has created the topic.
func (r *Reader) MinOffset(who access.Principal, topic string, queue int32) (int64, error) {
	if err := who.MaySeeTopic(topic); err != nil {
		return 0, err
	}
	extent := r.consuming.replica.Extent(topic, queue)
	r.noteLookup(topicQueue{topic, queue}, extent, func(asked *lookups) { asked.sought = true })
	return extent.Min, nil
}

// MaxOffset returns the offset that a queue's next message will get.
func (r *Reader) MaxOffset(who access.Principal, topic string, queue int32) (int64, error) {
	if err := who.MaySeeTopic(topic); err != nil {
		return 0, err
	}
	extent := r.consuming.replica.Extent(topic, queue)
	r.noteLookup(topicQueue{topic, queue}, extent, func(asked *lookups) { asked.end = extent.Max })
	return extent.Max, nil
}

// OffsetByTime returns the offset of the first message stored at or after a time in epoch ms or,
// if last is set, that of the last one stored at or before it.
func (r *Reader) OffsetByTime(who access.Principal, topic string, queue int32, ms int64, last bool) (int64, error) {
	if err := who.MaySeeTopic(topic); err != nil {
		return 0, err
	}
	ms = min(ms, 1<<62)
	if last {
		ms++
	}
	offset, err := r.consuming.replica.Records().OffsetByTime(topic, queue, ms)
	if err != nil && !errors.Is(err, fsm.ErrNoQueue) {
		return 0, err
	}
	extent := r.consuming.replica.Extent(topic, queue)
	if last {
		offset = max(offset-1, extent.Min)
	}
	r.noteLookup(topicQueue{topic, queue}, extent, func(asked *lookups) { asked.byTime = offset })
	return offset, nil
}

// EarliestStoreTime returns when a queue's first message was stored, or zero if it is empty.
func (c *Consuming) EarliestStoreTime(who access.Principal, topic string, queue int32) (int64, error) {
	if err := who.MaySeeTopic(topic); err != nil {
		return 0, err
	}
	return c.replica.Records().StoreTime(topic, queue, c.replica.Extent(topic, queue).Min)
}
