package producing

import (
	"cmp"
	"errors"

	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/pending"
	"github.com/keelmq/keelmq/broker/topics"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/store"
)

// Redrive copies some of a group's dead letters in one queue, before an offset, to the group's
// retry topic, with all their retries restored. It returns how many, and the offset of the next.
// The copies and the new offset are one entry, so a request that is repeated gives none back twice.
func (p *Producing) Redrive(who access.Principal, group string, queue int32, before int64) (count, next int64, err error) {
	source := message.DeadLetterPrefix + group
	if err := cmp.Or(who.MayRead(source), p.opts.Groups.Check(group)); err != nil {
		return 0, 0, err
	}
	p.redriving.Lock()
	defer p.redriving.Unlock()
	if err := p.lead.Barrier(); err != nil {
		return 0, 0, err
	}
	progress := p.replica.GroupProgress(message.RedriveGroup, source)
	if queue < 0 || int(queue) >= len(progress) {
		return 0, 0, topics.NotFound(source)
	}
	target, err := p.redriveTarget(group)
	if err != nil {
		return 0, 0, err
	}

	var commands fsm.Commands
	records, end := p.replica.Records(), min(before, progress[queue].End)
	for next = progress[queue].Waiting(); next < end && len(commands) < pending.BytesPerEntry; next++ {
		record, err := records.InQueue(source, queue, next)
		if errors.Is(err, store.ErrNotFound) { // it has just expired
			continue
		} else if err != nil {
			return 0, 0, err
		}
		record.Topic, record.QueueID, record.ReconsumeTimes = target.Name, int32(next%int64(target.WriteQueues)), 0
		record.Properties = record.Properties.Without("RECONSUME_TIME", "MAX_RECONSUME_TIMES")
		commands, count = commands.Append(&record), count+1
	}
	if count > 0 {
		_, err = p.lead.Do(commands.CommitOffset(message.RedriveGroup, source, queue, next))
	}
	return count, next, err
}

// MakeRetry turns a stored message into one of a group's retry topic, for the caller to store.
func (p *Producing) MakeRetry(group string, record *message.Record) error {
	target, err := p.redriveTarget(group)
	record.Properties = propertiesOfCopy(record, SendBack{Position: record.Position, Host: record.StoreHost})
	record.Topic, record.QueueID = target.Name, 0
	return err
}

// redriveTarget returns a group's retry topic, with only those write queues that are also read.
func (p *Producing) redriveTarget(group string) (fsm.TopicSettings, error) {
	target, exists := p.opts.Topics.Get(message.RetryTopicPrefix + group)
	if !exists {
		target = topics.Plain(message.RetryTopicPrefix+group, 1)
		// On its own: if it were refused beside the copies, the offset would pass them by.
		if err := p.opts.Topics.Put(fsm.PutTopic{Config: target, IfAbsent: true}); err != nil {
			return target, err
		}
	}
	target.WriteQueues = min(target.ReadQueues, target.WriteQueues)
	return target, checkWritable(&target)
}
