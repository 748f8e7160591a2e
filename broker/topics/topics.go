// Package topics creates, changes and deletes topics.
//
// Invariants:
//   - Every topic but those of the system is charged to a quota before it is created or grows.
//   - No request changes or deletes a system topic. Each new leader creates those that are missing.
package topics

import (
	"cmp"

	"github.com/hashicorp/go-hclog"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/quotas"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/raftlog"
)

// templateQueues is the most queues that a topic gets from the default template.
const templateQueues = 8

// Options is what Topics needs of the broker's settings.
type Options struct {
	ClusterName, BrokerName string
	// Memory bounds what all topics and their queues take.
	Memory int64
	Logger hclog.Logger
}

// Topics manages the topics during one leadership.
type Topics struct {
	lead    *raftlog.Leadership
	replica *fsm.Replica
	opts    Options
	quota   *quotas.Quota
}

// New returns the Topics of a leadership.
func New(lead *raftlog.Leadership, replica *fsm.Replica, opts Options) *Topics {
	return &Topics{lead: lead, replica: replica, opts: opts, quota: &quotas.Quota{
		Limit: opts.Memory, What: "topics and queues", Advice: "delete topics that are not used",
		Count: func(visit func(string, int)) { Count(replica, visit) }, Settle: lead.Barrier,
	}}
}

// Plain returns the settings of a topic that is read and written.
func Plain(name string, queues int32) fsm.TopicSettings {
	return fsm.TopicSettings{Name: name, ReadQueues: queues, WriteQueues: queues, Perm: message.PermReadWrite}
}

// NotFound is the refusal of a topic that does not exist.
func NotFound(name string) error {
	return message.Errorf(message.NoTopic, "topic %.140q does not exist", name)
}

// NoQueue is the refusal of a queue that does not exist.
func NoQueue(topic string, queue int32) error {
	return message.Errorf(message.NoTopic, "topic %s has no queue %d", topic, queue)
}

// Lane returns the lane of a queue's commands. Two queues may share one, which costs only speed.
func Lane(topic string, queue int32) raftlog.Lane {
	return raftlog.Lane(fsm.TagHash(topic) + uint32(queue))
}

// Get returns a topic's settings, for another subject. It checks no right.
func (t *Topics) Get(name string) (settings fsm.TopicSettings, exists bool) {
	return t.replica.Topic(name)
}

// Describe returns a topic's settings.
func (t *Topics) Describe(who access.Principal, name string) (fsm.TopicSettings, error) {
	if err := who.MaySeeTopic(name); err != nil {
		return fsm.TopicSettings{}, err
	}
	settings, exists := t.Get(name)
	if !exists {
		return settings, NotFound(name)
	}
	return settings, nil
}

// All returns every topic's settings by name, and the version of that table.
func (t *Topics) All(who access.Principal) (map[string]fsm.TopicSettings, fsm.Version, error) {
	if err := who.Needs(acl.Monitor); err != nil {
		return nil, fsm.Version{}, err
	}
	table, version := t.replica.AllTopics()
	return table, version, nil
}

// IsSystem reports whether a name is kept for the broker's own use.
func (t *Topics) IsSystem(name string) bool {
	return message.IsSystemTopic(name, t.opts.ClusterName, t.opts.BrokerName)
}

// CheckUserTopic refuses bad names, and those of system topics.
func (t *Topics) CheckUserTopic(name string) error {
	if t.IsSystem(name) {
		return message.Errorf(message.Invalid, "%.140q is the name of a system topic", name)
	}
	return message.CheckTopic(name)
}

// CreateSystemTopics creates those that are missing.
func (t *Topics) CreateSystemTopics() {
	var changes []fsm.Change
	for _, name := range message.StandingTopics(t.opts.ClusterName, t.opts.BrokerName) {
		if _, exists := t.Get(name); exists || message.CheckTopic(name) != nil {
			continue
		}
		settings := Plain(name, 1)
		if name == message.TemplateTopic {
			settings = Plain(name, templateQueues)
			settings.Perm |= message.PermInherit
		}
		changes = append(changes, fsm.PutTopic{Config: settings, IfAbsent: true})
	}
	if changes != nil {
		_ = t.lead.Change(changes...) // the next leader tries again
	}
}

// Update creates a topic, or replaces its settings. Its attributes are not taken from
// settings: they stay, but for attributeChanges such as "+name=value,-name".
func (t *Topics) Update(who access.Principal, settings fsm.TopicSettings, attributeChanges string) (err error) {
	if err := who.Needs(acl.Admin); err != nil {
		return err
	}
	if err := cmp.Or(t.CheckUserTopic(settings.Name), t.CheckRoom(who, settings)); err != nil {
		return err
	}
	if settings.Perm < 0 || settings.Perm > 15 {
		return message.Errorf(message.Invalid, "perm %d is not a sum of 1 (inherit), 2 (write), 4 (read) and 8", settings.Perm)
	}
	switch settings.FilterType {
	case "", "SINGLE_TAG":
		settings.FilterType = ""
	case "MULTI_TAG": // RocketMQ does not act on it either
	default:
		return message.Errorf(message.Invalid, "topicFilterType %.40q is not SINGLE_TAG or MULTI_TAG", settings.FilterType)
	}
	before, _ := t.Get(settings.Name)
	settings.Attributes, err = changeAttributes(before.Attributes, attributeChanges)
	if err != nil {
		return err
	}
	if err := t.Put(fsm.PutTopic{Config: settings}); err != nil {
		return err
	}
	if settings.ReadQueues < settings.WriteQueues {
		t.opts.Logger.Warn("a topic has fewer read queues than write queues, so consumers will not get the messages in the rest",
			"topic", settings.Name, "read", settings.ReadQueues, "write", settings.WriteQueues)
	}
	return nil
}

// Put commits a change that another subject has checked.
func (t *Topics) Put(put fsm.PutTopic) error {
	results, err := t.lead.Do(fsm.Encode(put))
	if err == nil && results[0].Outcome == fsm.NoQueue {
		err = errTooMany
	}
	return err
}

// Delete deletes a topic and its messages.
func (t *Topics) Delete(who access.Principal, name string) error {
	if err := cmp.Or(who.Needs(acl.Admin), t.CheckUserTopic(name)); err != nil {
		return err
	}
	return t.lead.Change(fsm.DeleteTopic{Name: name, Remember: true})
}

// RetryTopicToCreate returns the change that gives a group its retry topic, if it lacks one that there is room for.
func (t *Topics) RetryTopicToCreate(who access.Principal, group string, queues int32) (create fsm.PutTopic, needed bool) {
	settings := Plain(message.RetryTopicPrefix+group, queues)
	_, exists := t.Get(settings.Name)
	return fsm.PutTopic{Config: settings, IfAbsent: true}, !exists && t.CheckRoom(who, settings) == nil
}
