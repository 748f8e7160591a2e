package remotingfront

import (
	"cmp"
	"errors"

	"github.com/keelmq/keelmq/broker/pending"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
	"github.com/keelmq/keelmq/store"
)

// redriveGroup's offsets in the dead letter topics say how far each has been redriven.
const redriveGroup = message.RedriveGroup

// redrive copies dead letters to the group's retry topic, which only that group
// reads, with all their retries restored. The copies and the new offset are one
// entry, so a request that is repeated gives none back twice.
func (s *session) redrive(request *remoting.Command) (*remoting.Command, error) {
	header := request.Reader()
	group, queue, before := header.Text("group"), header.Int32("queueId"), header.Int64("before")
	if err := cmp.Or(header.Err, s.subjects.Groups.Check(group)); err != nil {
		return nil, err
	}
	s.redriving.Lock()
	defer s.redriving.Unlock()
	if err := s.lead.Barrier(); err != nil {
		return nil, err
	}
	source := message.DeadLetterPrefix + group
	places := s.places(redriveGroup, source)
	if queue < 0 || int(queue) >= len(places) {
		return nil, noTopic(source)
	}
	target, exists := s.topic(message.RetryTopicPrefix + group)
	if !exists {
		target = plainTopic(message.RetryTopicPrefix+group, 1)
		// On its own: if it were refused beside the copies, the offset would pass them by.
		if err := s.subjects.Topics.Put(fsm.PutTopic{Config: target, IfAbsent: true}); err != nil {
			return nil, err
		}
	}
	queues := min(target.ReadQueues, target.WriteQueues)
	if target.Perm&message.PermWrite == 0 || queues == 0 {
		return nil, message.Errorf(message.Forbidden, "topic %s does not take messages", target.Name)
	}

	records := s.replica.Records()
	var commands fsm.Commands
	place, count := places[queue], 0
	next := place.End - place.Lag
	for ; next < min(before, place.End) && len(commands) < pending.BytesPerEntry; next++ {
		record, err := records.InQueue(source, queue, next)
		if errors.Is(err, store.ErrNotFound) { // it has just expired
			continue
		} else if err != nil {
			return nil, err
		}
		record.Topic, record.QueueID, record.ReconsumeTimes = target.Name, int32(next%int64(queues)), 0
		record.Properties = record.Properties.Without("RECONSUME_TIME", "MAX_RECONSUME_TIMES")
		commands, count = commands.Append(&record), count+1
	}
	reply := remoting.OK(remoting.Number("count", count), remoting.Number("next", next))
	if count == 0 {
		return reply, nil
	}
	_, err := s.lead.Do(commands.CommitOffset(redriveGroup, source, queue, next))
	return reply, err
}
