package remotingfront

import (
	"cmp"
	"slices"
	"strings"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/front/convert"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

const (
	maxQueuesPerTopic = 16384

	traceTopic     = message.TraceTopic
	undecidedTopic = acl.UndecidedTopic
)

// closedTopics are RocketMQ's own, and take no client's messages.
var closedTopics = []string{
	undecidedTopic, "SCHEDULE_TOPIC_XXXX", "RMQ_SYS_TRANS_HALF_TOPIC", "RMQ_SYS_TRANS_OP_HALF_TOPIC",
	"SELF_TEST_TOPIC", "OFFSET_MOVED_EVENT",
}

func plainTopic(name string, queues int32) fsm.TopicSettings {
	return fsm.TopicSettings{Name: name, ReadQueues: queues, WriteQueues: queues, Perm: message.PermReadWrite}
}

// systemTopics are those that clients and tools expect of every broker.
func (b *Broker) systemTopics() []fsm.TopicSettings {
	template := plainTopic(message.TemplateTopic, 8)
	template.Perm |= message.PermInherit
	return []fsm.TopicSettings{
		template, plainTopic(traceTopic, 1), plainTopic(undecidedTopic, 1),
		plainTopic(b.opts.ClusterName+acl.ReplySuffix, 1), plainTopic(b.opts.ClusterName, 1), plainTopic(b.opts.BrokerName, 1),
	}
}

func (l *leader) createSystemTopics() {
	var changes []fsm.Change
	for _, config := range l.systemTopics() {
		if _, exists := l.topic(config.Name); !exists && message.CheckTopic(config.Name) == nil {
			changes = append(changes, fsm.PutTopic{Config: config, IfAbsent: true})
		}
	}
	if changes != nil {
		_ = l.lead.Change(changes...) // the next leader tries again
	}
}

// Serving reports whether clients could use this node now.
func (b *Broker) Serving() (serving bool) {
	b.replica.View(func(s *fsm.State) { serving = s.Topics[message.TemplateTopic] != nil && len(s.Routes.Nodes) > 0 })
	return serving && b.group.View().Ready
}

func (b *Broker) topic(name string) (config fsm.TopicSettings, exists bool) {
	b.replica.View(func(s *fsm.State) {
		if topic := s.Topics[name]; topic != nil {
			config, exists = topic.Config, true
		}
	})
	return config, exists
}

// queuesInUse returns how many of a topic's queues are read or written.
func (b *Broker) queuesInUse(name string) (count int32) {
	b.replica.View(func(s *fsm.State) {
		if topic := s.Topics[name]; topic != nil {
			count = topic.InUse()
		}
	})
	return count
}

func (b *Broker) isSystemTopic(name string) bool {
	system := slices.ContainsFunc(b.systemTopics(), func(c fsm.TopicSettings) bool { return c.Name == name })
	return system || slices.Contains(closedTopics, name) || strings.HasPrefix(name, "rmq_sys_")
}

// checkUserTopic refuses bad names, and those of system topics.
func (b *Broker) checkUserTopic(name string) error {
	if b.isSystemTopic(name) {
		return message.Errorf(message.Invalid, "%.140q is the name of a system topic", name)
	}
	return message.CheckTopic(name)
}

// checkRoom refuses a topic's settings if the group would then have too many topics or queues.
func (s *session) checkRoom(config fsm.TopicSettings) error {
	wanted := int(max(config.ReadQueues, config.WriteQueues))
	if min(config.ReadQueues, config.WriteQueues) < 0 || wanted == 0 || wanted > maxQueuesPerTopic {
		return message.Errorf(message.Invalid, "a topic has 1 to %d queues", maxQueuesPerTopic)
	}
	hasRoom := false
	s.replica.View(func(state *fsm.State) { hasRoom = state.HasRoomFor(config) })
	if !hasRoom {
		return errNoRoomForTopic
	}
	return s.roomForTopic(config)
}

var errNoRoomForTopic = message.Errorf(message.Forbidden, "the broker group is at its limit of %d topics or %d queues", fsm.MaxTopics, fsm.MaxQueues)

// topicToCreate returns the settings of a topic that a send is to create.
func (s *session) topicToCreate(request *remoting.Command, names *sendNames, name string) (fsm.TopicSettings, error) {
	config := plainTopic(name, 1)
	if err := s.checkUserTopic(name); err != nil {
		return config, err
	}
	if group, copies := groupOfCopies(name); copies {
		if err := s.checkGroupFor(group, s.opts.AutoCreateGroups && s.opts.AutoCreateTopics); err != nil {
			return config, message.Errorf(message.NoTopic, "topic %s does not exist, and neither does its group", name)
		}
	} else {
		template, exists := s.topic(request.Fields.Get(names.template))
		if !s.opts.AutoCreateTopics || !exists || template.Perm&message.PermInherit == 0 {
			return config, noTopic(name)
		}
		header := request.Reader()
		config = plainTopic(name, max(min(header.Int32Or(names.templateQueues, 4), template.WriteQueues), 1))
		if config.Perm = template.Perm &^ message.PermInherit; header.Err != nil {
			return config, header.Err
		}
	}
	return config, s.checkRoom(config)
}

func (s *session) updateTopic(request *remoting.Command) (*remoting.Command, error) {
	header := request.Reader()
	config := fsm.TopicSettings{
		Name: header.Text("topic"), ReadQueues: header.Int32("readQueueNums"), WriteQueues: header.Int32("writeQueueNums"),
		Perm: header.Int32("perm"), SysFlag: header.Int32Or("topicSysFlag", 0), Order: request.Fields.Get("order") == "true",
	}
	if err := cmp.Or(header.Err, s.checkUserTopic(config.Name), s.checkRoom(config)); err != nil {
		return nil, err
	}
	if config.Perm < 0 || config.Perm > 15 {
		return nil, message.Errorf(message.Invalid, "perm %d is not a sum of 1 (inherit), 2 (write), 4 (read) and 8", config.Perm)
	}
	switch filterType := request.Fields.Get("topicFilterType"); filterType {
	case "", "SINGLE_TAG":
	case "MULTI_TAG": // RocketMQ does not act on it either
		config.FilterType = filterType
	default:
		return nil, message.Errorf(message.Invalid, "topicFilterType %.40q is not SINGLE_TAG or MULTI_TAG", filterType)
	}
	before, _ := s.topic(config.Name)
	var err error
	if config.Attributes, err = changeAttributes(before.Attributes, request.Fields.Get("attributes")); err != nil {
		return nil, err
	}
	if err := s.putTopic(fsm.PutTopic{Config: config}); err != nil {
		return nil, err
	}
	if config.ReadQueues < config.WriteQueues {
		s.logger.Warn("a topic has fewer read queues than write queues, so consumers will not get the messages in the rest",
			"topic", config.Name, "read", config.ReadQueues, "write", config.WriteQueues)
	}
	return nil, nil
}

func (l *leader) putTopic(put fsm.PutTopic) error {
	results, err := l.lead.Do(fsm.Encode(put))
	if err == nil && results[0].Outcome == fsm.NoQueue {
		err = errNoRoomForTopic
	}
	return err
}

func (s *session) deleteTopic(request *remoting.Command) (*remoting.Command, error) {
	name := request.Fields.Get("topic")
	if err := s.checkUserTopic(name); err != nil {
		return nil, err
	}
	return nil, s.lead.Change(fsm.DeleteTopic{Name: name, Remember: true})
}

func (s *session) topicConfig(request *remoting.Command) (*remoting.Command, error) {
	name := request.Fields.Get("topic")
	config, exists := s.topic(name)
	if !exists {
		return nil, noTopic(name)
	}
	return remoting.JSONReply(convert.WireTopic(config)), nil
}

func (s *session) allTopicConfigs(*remoting.Command) (*remoting.Command, error) {
	var table remoting.TopicTable
	s.replica.View(func(state *fsm.State) {
		table = remoting.TopicTable{Topics: convert.WireTopics(state.TopicTable()), Version: remoting.DataVersion(state.TopicsVersion)}
	})
	return remoting.JSONReply(table), nil
}
