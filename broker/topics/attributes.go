package topics

import (
	"maps"
	"slices"
	"strings"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
)

// topicAttributes has RocketMQ's attributes, each with the values that ask for what this
// broker does.
var topicAttributes = map[string][]string{
	"cleanup.policy": {"DELETE"},
	"queue.type":     {"SimpleCQ"},
	"reserve.time":   {"-1"},
	"message.type":   {"NORMAL", FIFOType, "DELAY", "TRANSACTION", PriorityType, MixedType, "UNSPECIFIED"},
}

// Values of MessageType.
const (
	// MixedType takes normal, FIFO, delayed and transactional messages.
	MixedType = "MIXED"
	// FIFOType keeps the order of each message group for every POP consumer.
	FIFOType = "FIFO"
	// PriorityType keeps each priority in a queue of its own.
	PriorityType = "PRIORITY"
)

// MessageType returns a topic's attribute message.type, which is MixedType unless it declares another.
func MessageType(topic fsm.TopicSettings) string {
	if declared := topic.Attributes["message.type"]; declared != "" && declared != "UNSPECIFIED" {
		return declared
	}
	return MixedType
}

// changeAttributes returns a topic's attributes after changes such as "+name=value,-name".
func changeAttributes(before map[string]string, changes string) (map[string]string, error) {
	after := map[string]string{}
	maps.Copy(after, before)
	for change := range strings.SplitSeq(changes, ",") {
		change = strings.TrimSpace(change)
		if name, remove := strings.CutPrefix(change, "-"); remove || change == "" {
			delete(after, name)
			continue
		}
		name, value, _ := strings.Cut(strings.TrimPrefix(change, "+"), "=")
		switch allowed := topicAttributes[name]; {
		case allowed == nil:
			return nil, message.Errorf(message.Invalid, "topic attribute %.60q is not supported; these are: %s",
				name, strings.Join(slices.Sorted(maps.Keys(topicAttributes)), ", "))
		case !slices.Contains(allowed, value):
			return nil, message.Errorf(message.Invalid, "topic attribute %s=%.60q is not supported; it can be %s", name, value, strings.Join(allowed, ", "))
		}
		after[strings.Clone(name)] = strings.Clone(value)
	}
	if len(after) == 0 {
		return nil, nil
	}
	return after, nil
}
