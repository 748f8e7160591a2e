package topics

import (
	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/memory"
	"github.com/keelmq/keelmq/message"
)

// The memory of a topic and of a queue, without the name and with the copies that a
// checkpoint makes. TestQuotasCoverWhatTheStateTakes holds them to that.
const topicMemory, queueMemory = 1000, 400

var errTooMany = message.Errorf(message.Forbidden, "the broker group is at its limit of %d topics or %d queues", fsm.MaxTopics, fsm.MaxQueues)

func sizeOf(name string, queues int) int {
	return topicMemory + 2*memory.OfText(name) + queues*queueMemory
}

// Count visits each topic with the memory that it is charged.
func Count(replica *fsm.Replica, visit func(name string, size int)) {
	for name, queues := range replica.QueueCounts() {
		visit(name, sizeOf(name, queues))
	}
}

// CheckRoom refuses a topic's settings if there would then be too many topics or queues.
// Otherwise it charges who for what they add.
func (t *Topics) CheckRoom(who access.Principal, settings fsm.TopicSettings) error {
	wanted := int(max(settings.ReadQueues, settings.WriteQueues))
	if min(settings.ReadQueues, settings.WriteQueues) < 0 || wanted == 0 || wanted > message.MaxQueuesPerTopic {
		return message.Errorf(message.Invalid, "a topic has 1 to %d queues", message.MaxQueuesPerTopic)
	}
	if !t.replica.HasRoomForTopic(settings) {
		return errTooMany
	}
	growth := sizeOf(settings.Name, wanted)
	if queues, exists := t.replica.QueueCount(settings.Name); exists {
		growth -= sizeOf(settings.Name, queues)
	}
	return t.quota.Take(who, settings.Name, growth)
}
