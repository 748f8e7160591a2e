package remotingfront

import (
	"cmp"
	"math"
	"math/rand/v2"
	"strings"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/relay"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// firstRetryLevel is the delay level of a message's first retry.
const firstRetryLevel = 3

// scheduling is the properties that would hold a copy back once more.
var scheduling = []string{
	message.PropertyDelayLevel, message.PropertyTimerDelaySec, message.PropertyTimerDelayMs,
	message.PropertyTimerDeliverMs,
}

func isRetryTopic(name string) bool { return strings.HasPrefix(name, message.RetryTopicPrefix) }

// groupOfCopies returns the group whose retries or dead letters a topic holds, if it does.
func groupOfCopies(topic string) (group string, copies bool) {
	if group, copies = strings.CutPrefix(topic, message.RetryTopicPrefix); copies {
		return group, true
	}
	return strings.CutPrefix(topic, message.DeadLetterPrefix)
}

// retryTopicToCreate returns the change that gives a group its retry topic, if it lacks one.
func (s *session) retryTopicToCreate(group string) (create fsm.PutTopic, needed bool) {
	return s.subjects.Topics.RetryTopicToCreate(s.latest(), group, s.subjects.Groups.Settings(group).RetryQueues)
}

// retryLimit returns how often a group retries a message. Clients may override it.
func (b *Broker) retryLimit(header *remoting.FieldReader, field, group string) int32 {
	if limit := header.Int32Or(field, -1); limit >= 0 {
		return limit
	}
	return b.replica.GroupStatus(group).Settings.RetryMaxTimes
}

// divertIfExhausted turns a client's own send to a retry topic into a dead letter
// if the message has had all its retries.
func (s *session) divertIfExhausted(request *remoting.Command, names *sendNames, record *message.Record) error {
	group, header := strings.TrimPrefix(record.Topic, message.RetryTopicPrefix), request.Reader()
	if record.ReconsumeTimes >= s.retryLimit(&header, names.maxReconsume, group) {
		record.Topic, record.QueueID = message.DeadLetterPrefix+group, 0
		record.Properties = record.Properties.Without(scheduling...)
	}
	return header.Err
}

// sendBack stores a copy of a message that a consumer failed on, for a later
// retry or as a dead letter.
func (s *session) sendBack(request *remoting.Command, responder relay.Responder) error {
	header := request.Reader()
	position, group, level := header.Int64("offset"), header.Text("group"), header.Int32("delayLevel")
	limit, retryQueues := s.retryLimit(&header, "maxReconsumeTimes", group), s.subjects.Groups.Settings(group).RetryQueues
	if err := cmp.Or(header.Err, s.subjects.Groups.Check(group)); err != nil {
		return err
	}
	record, err := s.subjects.Consuming.ByPosition(s.latest(), position)
	if err != nil {
		return err
	}
	properties := record.Properties.Without(scheduling...)
	// Clients show a retry under this topic, so a producer's word for it does not count.
	if _, isCopy := groupOfCopies(record.Topic); !isCopy || properties.Get(message.PropertyRetryTopic) == "" {
		properties = properties.Without(message.PropertyRetryTopic).With(message.PropertyRetryTopic, record.Topic)
	}
	if properties.Get(message.PropertyOriginID) == "" {
		properties = properties.With(message.PropertyOriginID, string(message.AppendMessageID(nil, s.caller.Host(), position)))
	}

	// With no retry queues RocketMQ drops the message. Here it is a dead letter.
	target, due := plainTopic(message.DeadLetterPrefix+group, 1), int64(0)
	if record.ReconsumeTimes < limit && level >= 0 && retryQueues > 0 {
		target = plainTopic(message.RetryTopicPrefix+group, retryQueues)
		due = s.subjects.Timers.DueAtLevel(cmp.Or(int64(level), firstRetryLevel+int64(record.ReconsumeTimes)))
	}
	var commands fsm.Commands
	if config, exists := s.topic(target.Name); exists {
		target = config
	} else {
		err, commands = s.checkRoom(target), commands.Change(fsm.PutTopic{Config: target, IfAbsent: true})
	}
	if target.Perm&message.PermWrite == 0 || target.WriteQueues == 0 {
		err = message.Errorf(message.Forbidden, "topic %s does not take messages", target.Name)
	}
	if due > 0 {
		err = cmp.Or(err, s.subjects.Pending.CheckRoom(target.Name))
	}
	if err != nil {
		return err
	}
	record.Topic, record.QueueID, record.Properties = target.Name, rand.Int32N(target.WriteQueues), properties
	record.ReconsumeTimes = min(max(record.ReconsumeTimes, 0), math.MaxInt32-1) + 1
	s.lead.Go(enqueueAt(commands, &record, due), func(results []fsm.Result, err error) {
		if err == nil {
			s.subjects.Timers.Wake()
			err = refusal(results[len(results)-1], target.Name, record.QueueID)
		}
		relay.Respond(responder, nil, err)
	})
	return nil
}
