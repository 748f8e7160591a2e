package client

import (
	"context"
	"time"

	"github.com/keelmq/keelmq/remoting"
)

// Position is a place in a queue. Its zero value is [Earliest].
type Position struct {
	kind  positionKind
	value int64
}

type positionKind int

const (
	earliest positionKind = iota
	latest
	atTime
	atOffset
)

// Earliest is the oldest message that is still kept.
func Earliest() Position { return Position{} }

// Latest is the next message to be stored.
func Latest() Position { return Position{kind: latest} }

// AtTime is the first message stored at or after t.
func AtTime(t time.Time) Position { return Position{atTime, t.UnixMilli()} }

// AtOffset is an offset, or the nearest end of a queue that does not have it.
func AtOffset(offset int64) Position { return Position{atOffset, offset} }

// Offset returns the offset of a position that [AtOffset] made.
func (p Position) Offset() (offset int64, ok bool) {
	if p.kind != atOffset {
		return 0, false
	}
	return p.value, true
}

func (p Position) resolve(ctx context.Context, s *session, q Queue) (int64, error) {
	queue := remoting.QueueHeader{Topic: q.Topic, Queue: q.QueueID}.Fields()
	switch p.kind {
	case latest:
		return s.offset(ctx, q.BrokerName, remoting.GetMaxOffset, queue)
	case atTime:
		return s.offset(ctx, q.BrokerName, remoting.SearchOffsetByTime, remoting.OffsetByTimeHeader{Topic: q.Topic, Queue: q.QueueID, Time: p.value}.Fields())
	}
	first, err := s.offset(ctx, q.BrokerName, remoting.GetMinOffset, queue)
	if err != nil || p.kind == earliest {
		return first, err
	}
	end, err := s.offset(ctx, q.BrokerName, remoting.GetMaxOffset, queue)
	return min(max(p.value, first), end), err
}

func (p Position) wireName() remoting.Enum {
	switch p.kind {
	case latest:
		return remoting.ConsumeFromLast
	case atTime:
		return remoting.ConsumeFromTime
	}
	return remoting.ConsumeFromFirst
}
