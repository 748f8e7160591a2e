package remotingfront

import (
	"cmp"
	"errors"
	"strings"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
	"github.com/keelmq/keelmq/store"
)

func storedOffset(s *fsm.State, group, topic string, queue int32) (offset int64, ok bool) {
	if g := s.Groups[group]; g != nil {
		offset, ok = g.Offsets[topic][queue]
	}
	return offset, ok
}

func offsetReply(offset int64) *remoting.Command {
	return remoting.OK(remoting.Number("offset", offset))
}

func (s *session) consumerOffset(request *remoting.Command) (reply *remoting.Command, err error) {
	header := request.Reader()
	group, topic, id := header.Text("consumerGroup"), header.Text("topic"), header.Int32("queueId")
	guess := request.Fields.Get("setZeroIfNotFound") != "false"
	at := groupQueue{group, topic, id}
	var reset pendingReset
	chooses := false
	reply = remoting.ErrorReply(message.Errorf(message.NotFound, "the group has no offset in this queue"))
	s.replica.View(func(state *fsm.State) {
		if offset, ok := storedOffset(state, group, topic, id); ok {
			reply, reset = offsetReply(offset), resetIn(state, at)
			return
		}
		queue, g := state.Queue(topic, id), cmp.Or(state.Groups[group], &fsm.Group{})
		if queue == nil {
			return
		}
		byTime := g.Roster().StartsByTime
		// All of a queue that is younger than the group's interest in the topic is news to it.
		younger := g.Since[topic] != 0 && g.Since[topic] <= queue.Created && (!byTime || len(g.Offsets[topic]) > 0)
		start := queue.Min
		// So is all that has come since a restore, or since the topic was made anew.
		if renewal := g.Renewals[topic]; !younger && renewal != nil && renewal.Earlier {
			younger = true
			if queue.Min > 0 || byTime {
				start = state.StartOfLife(renewal, id, queue)
			}
		}
		if guess && (younger || queue.Min == 0 && !byTime) {
			reply = offsetReply(start)
		} else if younger {
			reply.Fields = append(reply.Fields, remoting.Number("startOffset", start))
		}
		chooses = !younger && reply.Code == remoting.QueryNotFound
	})
	if reset.index != 0 {
		s.tell(at, reset)
	}
	if chooses {
		s.noteFreshStart(at)
	}
	return reply, header.Err
}

// bounds returns a queue's range, which is empty if it does not exist: clients
// ask before the first send has created the topic.
func (b *Broker) bounds(topic string, id int32) (r remoting.QueueRange) {
	b.replica.View(func(s *fsm.State) {
		if q := s.Queue(topic, id); q != nil {
			r.Min, r.Max = q.Min, q.Max
		}
	})
	return r
}

func (s *session) queueBound(request *remoting.Command) (*remoting.Command, error) {
	header := request.Reader()
	topic, queue := header.Text("topic"), header.Int32("queueId")
	r := s.bounds(topic, queue)
	if request.Code == remoting.GetMinOffset {
		s.noteLookup(topic, queue, func(asked *lookups) { asked.sought = true })
		return offsetReply(r.Min), header.Err
	}
	s.noteLookup(topic, queue, func(asked *lookups) { asked.end = r.Max })
	return offsetReply(r.Max), header.Err
}

func (s *session) offsetByTime(request *remoting.Command) (*remoting.Command, error) {
	header := request.Reader()
	topic, queue, ms := header.Text("topic"), header.Int32("queueId"), min(header.Int64("timestamp"), 1<<62)
	upper := strings.EqualFold(request.Fields.Get("boundaryType"), "upper")
	if upper {
		ms++
	}
	offset, err := s.replica.Records().OffsetByTime(topic, queue, ms)
	if errors.Is(err, fsm.ErrNoQueue) {
		err = nil
	}
	if upper { // the last message stored at or before the time
		offset = max(offset-1, s.bounds(topic, queue).Min)
	}
	s.noteLookup(topic, queue, func(asked *lookups) { asked.byTime = offset })
	return offsetReply(offset), cmp.Or(header.Err, err)
}

// storeTime returns when a message was stored, or zero if there is no such message.
func storeTime(records *fsm.Records, topic string, queue int32, offset int64) (int64, error) {
	record, err := records.InQueue(topic, queue, offset)
	if errors.Is(err, store.ErrNotFound) || errors.Is(err, fsm.ErrNoQueue) {
		return 0, nil
	}
	return record.StoreTime, err
}

func (s *session) earliestStoreTime(request *remoting.Command) (*remoting.Command, error) {
	header := request.Reader()
	topic, queue := header.Text("topic"), header.Int32("queueId")
	records := s.replica.Records()
	ms, err := storeTime(records, topic, queue, s.bounds(topic, queue).Min)
	return remoting.OK(remoting.Number("timestamp", cmp.Or(ms, -1))), cmp.Or(header.Err, err)
}
