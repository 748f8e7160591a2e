package producing

import (
	"cmp"
	"math"
	"math/rand/v2"
	"net/netip"
	"strings"

	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/diskshares"
	"github.com/keelmq/keelmq/broker/timers"
	"github.com/keelmq/keelmq/broker/topics"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
)

// firstRetryLevel is the delay level of a message's first retry.
const firstRetryLevel = 3

// SendBack is a consumer's report that it failed on a message.
type SendBack struct {
	Group    string
	Position int64
	// Level is the retry's delay level: zero to let the broker choose, and negative for a dead letter.
	Level int32
	// RetryLimit, unless negative, overrides the group's.
	RetryLimit int32
	// Host is this broker's address in the IDs that the consumer sees.
	Host netip.AddrPort
}

// retryLimit returns how often a group retries a message.
func (p *Producing) retryLimit(group string, override int32) int32 {
	if override >= 0 {
		return override
	}
	return p.opts.Groups.Settings(group).RetryMaxTimes
}

// divertIfExhausted turns a client's own send to a retry topic into a dead letter
// if the message has had all its retries.
func (p *Producing) divertIfExhausted(send *Send) {
	record := &send.Record
	group := strings.TrimPrefix(record.Topic, message.RetryTopicPrefix)
	if record.ReconsumeTimes >= p.retryLimit(group, send.RetryLimit) {
		record.Topic, record.QueueID = message.DeadLetterPrefix+group, 0
		record.Properties = timers.WithoutSchedule(record.Properties)
	}
}

// SendBack stores a copy of a message, for a later retry or as a dead letter. Unless it
// returns an error, it calls done once, when the outcome is known. done must not block.
func (p *Producing) SendBack(who access.Principal, back SendBack, done func(error)) error {
	if err := cmp.Or(who.MayBeIn(back.Group), p.opts.Groups.Check(back.Group)); err != nil {
		return err
	}
	record, err := p.opts.ByPosition(who, back.Position)
	if err != nil {
		return err
	}

	// With no retry queues RocketMQ drops the message. Here it is a dead letter.
	target, plan := topics.Plain(message.DeadLetterPrefix+back.Group, 1), timers.Plan{}
	retryQueues := p.opts.Groups.Settings(back.Group).RetryQueues
	if record.ReconsumeTimes < p.retryLimit(back.Group, back.RetryLimit) && back.Level >= 0 && retryQueues > 0 {
		target = topics.Plain(message.RetryTopicPrefix+back.Group, retryQueues)
		plan.Due = p.opts.Timers.DueAtLevel(cmp.Or(int64(back.Level), firstRetryLevel+int64(record.ReconsumeTimes)))
	}
	var commands fsm.Commands
	if settings, exists := p.opts.Topics.Get(target.Name); exists {
		target, err = settings, checkWritable(&settings)
	} else {
		commands, err = commands.Change(fsm.PutTopic{Config: target, IfAbsent: true}), p.opts.Topics.CheckRoom(who, target)
	}
	if err == nil && plan.Due > 0 {
		err = p.opts.Pending.CheckRoom(target.Name)
	}
	if err != nil {
		return err
	}

	queue := rand.Int32N(target.WriteQueues)
	record.Properties = propertiesOfCopy(&record, back)
	record.Topic, record.QueueID = target.Name, queue
	record.ReconsumeTimes = min(max(record.ReconsumeTimes, 0), math.MaxInt32-1) + 1
	payer, space := diskshares.OfMessage(who.Account().AccessKey, target.Name), spaceFor(record.Size(), plan)
	if err := p.opts.Disk.Check(payer, space); err != nil {
		return err
	}
	p.lead.Go(appendPlanned(commands, &record, plan), func(results []fsm.Result, err error) {
		if err == nil {
			p.opts.Disk.Charge(payer, space)
			p.opts.Timers.Wake()
			err = refusal(results[len(results)-1], target.Name, queue)
		}
		done(err)
	})
	return nil
}

// propertiesOfCopy says where a failed message came from.
func propertiesOfCopy(record *message.Record, back SendBack) message.Properties {
	properties := timers.WithoutSchedule(record.Properties)
	// Clients show a retry under this topic, so a producer's word for it does not count.
	if _, isCopy := message.GroupOfCopies(record.Topic); !isCopy || properties.Get(message.PropertyRetryTopic) == "" {
		properties = properties.Without(message.PropertyRetryTopic).With(message.PropertyRetryTopic, record.Topic)
	}
	if properties.Get(message.PropertyOriginID) == "" {
		properties = properties.With(message.PropertyOriginID, string(message.AppendMessageID(nil, back.Host, back.Position)))
	}
	return properties
}
