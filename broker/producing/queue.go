package producing

import (
	"math/rand/v2"
	"strconv"

	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/topics"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/raftlog"
)

// chooseQueue checks a send's topic and queue, and picks a queue if the sender left that
// open. It returns the command that creates the topic, if needed.
func (p *Producing) chooseQueue(who access.Principal, send *Send) (create fsm.Commands, err error) {
	record := &send.Record
	settings, exists := p.opts.Topics.Get(record.Topic)
	if !exists {
		settings, err = p.topicToCreate(who, send)
		if err != nil {
			return nil, err
		}
		create = create.Change(fsm.PutTopic{Config: settings, IfAbsent: true})
	}
	if err := checkWritable(&settings); err != nil {
		return nil, err
	}
	record.QueueID, err = queueFor(&settings, record)
	if err != nil {
		return nil, err
	}
	if record.QueueID >= max(settings.ReadQueues, settings.WriteQueues) {
		record.QueueID, err = p.queueInsteadOf(&settings, record.QueueID)
	}
	return create, err
}

// queueFor returns the queue of a record's priority, the one that its sender chose, that of its message group, or any.
func queueFor(topic *fsm.TopicSettings, record *message.Record) (int32, error) {
	if topics.MessageType(*topic) == topics.PriorityType {
		if text := record.Properties.Get(message.PropertyPriority); text != "" {
			priority, err := strconv.ParseUint(text, 10, 31)
			if err != nil {
				return 0, illegal("priority %.40q is not a number from 0 up", text)
			}
			return min(int32(priority), topic.WriteQueues-1), nil
		}
	}
	if record.QueueID >= 0 {
		return record.QueueID, nil
	}
	if group := record.Properties.Get(message.PropertyMessageGroup); group != "" {
		return int32(fsm.TagHash(group) % uint32(topic.WriteQueues)), nil
	}
	return rand.Int32N(topic.WriteQueues), nil
}

func checkWritable(topic *fsm.TopicSettings) error {
	if topic.Perm&message.PermWrite == 0 || topic.WriteQueues == 0 || message.IsClosedTopic(topic.Name) {
		return message.Errorf(message.Forbidden, "topic %s does not take messages", topic.Name)
	}
	return nil
}

// queueInsteadOf returns the queue for a send to one that the topic's settings do not have.
// Producers learn of lower counts only with their next route, up to 30 s later.
func (p *Producing) queueInsteadOf(topic *fsm.TopicSettings, id int32) (int32, error) {
	draining, existed := p.replica.QueueHoldsMessages(topic.Name, id)
	switch {
	case draining: // it is still read, and the message must not overtake those in it
		return id, nil
	case existed, message.IsRetryTopic(topic.Name): // a retry must not be lost to a guess about its topic's route
		return id % topic.WriteQueues, nil
	}
	return id, message.Errorf(message.Invalid, "topic %s has %d queues, so no queue %d", topic.Name, max(topic.ReadQueues, topic.WriteQueues), id)
}

// topicToCreate returns the settings of a topic that a send is to create.
func (p *Producing) topicToCreate(who access.Principal, send *Send) (fsm.TopicSettings, error) {
	name := send.Record.Topic
	settings := topics.Plain(name, 1)
	if err := p.opts.Topics.CheckUserTopic(name); err != nil {
		return settings, err
	}
	if group, copies := message.GroupOfCopies(name); copies {
		if err := p.opts.Groups.CheckFor(group, p.opts.AutoCreateGroups && p.opts.AutoCreateTopics); err != nil {
			return settings, message.Errorf(message.NoTopic, "topic %s does not exist, and neither does its group", name)
		}
	} else {
		template, exists := p.opts.Topics.Get(send.Template)
		if !p.opts.AutoCreateTopics || !exists || template.Perm&message.PermInherit == 0 {
			return settings, topics.NotFound(name)
		}
		settings = topics.Plain(name, max(min(send.TemplateQueues, template.WriteQueues), 1))
		settings.Perm = template.Perm &^ message.PermInherit
	}
	return settings, p.opts.Topics.CheckRoom(who, settings)
}

// claimTopic gives a send's topic to its namespace. It creates the topic first, if the send
// would: a topic must have its owner before its first message.
func (p *Producing) claimTopic(who access.Principal, send *Send) error {
	if _, exists := p.opts.Topics.Get(send.Record.Topic); !exists {
		settings, err := p.topicToCreate(who, send)
		if err == nil {
			err = raftlog.Repeatable(p.lead.Change(fsm.PutTopic{Config: settings, IfAbsent: true}))
		}
		if err != nil {
			return err
		}
	}
	return p.opts.Namespaces.Claim(who, send.Namespace, "", send.Record.Topic)
}
