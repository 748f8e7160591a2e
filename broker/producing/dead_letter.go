package producing

import (
	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/diskshares"
	"github.com/keelmq/keelmq/broker/timers"
	"github.com/keelmq/keelmq/broker/topics"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
)

// MakeDeadLetter turns a stored message into a group's dead letter, for the caller to
// store, and charges its disk space. It returns the command that must come first, if the group has had none before.
func (p *Producing) MakeDeadLetter(who access.Principal, group string, record *message.Record, attempts int32) (create fsm.Commands, err error) {
	target := topics.Plain(message.DeadLetterPrefix+group, 1)
	if settings, exists := p.opts.Topics.Get(target.Name); exists {
		err = checkWritable(&settings)
	} else {
		create, err = fsm.Encode(fsm.PutTopic{Config: target, IfAbsent: true}), p.opts.Topics.CheckRoom(who, target)
	}
	if err != nil {
		return nil, err
	}
	record.Properties = propertiesOfCopy(record, SendBack{Position: record.Position, Host: record.StoreHost})
	record.Topic, record.QueueID, record.ReconsumeTimes = target.Name, 0, attempts
	payer := diskshares.OfMessage(who.Account().AccessKey, target.Name)
	if err := p.opts.Disk.Take(payer, spaceFor(record.Size(), timers.Plan{})); err != nil {
		return nil, err
	}
	return create, nil
}
