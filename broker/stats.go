package broker

import (
	"maps"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/remoting"
)

func (b *Broker) queueName(topic string, id int32) remoting.Queue {
	return remoting.Queue{BrokerName: b.opts.BrokerName, Topic: topic, QueueID: id}
}

func (s *session) topicStats(request *remoting.Command) (reply *remoting.Command, err error) {
	name, table := request.Fields.Get("topic"), remoting.QueueTable[remoting.QueueRange]{}
	config, exists := s.topic(name)
	if !exists {
		return nil, noTopic(name)
	}
	records := s.replica.Records()
	defer records.Close()
	for id := range max(config.ReadQueues, config.WriteQueues) {
		r := s.bounds(name, id)
		if r.LastUpdate, err = storeTime(records, name, id, r.Max-1); err != nil {
			return nil, err
		}
		table[s.queueName(name, id)] = r
	}
	return remoting.OK().WithBody(remoting.MarshalOffsetTable(table)), nil
}

func (s *session) consumeStats(request *remoting.Command) (reply *remoting.Command, err error) {
	group, only := request.Fields.Get("consumerGroup"), request.Fields.Get("topic")
	table := remoting.QueueTable[remoting.QueueProgress]{}
	s.replica.View(func(state *fsm.State) {
		topics := map[string]uint64{only: 0}
		if g := state.Groups[group]; g != nil && only == "" {
			topics = maps.Clone(g.Since)
		}
		for name := range topics {
			topic := state.Topics[name]
			for id := int32(0); topic != nil && id < topic.Config.ReadQueues; id++ {
				offset, _ := storedOffset(state, group, name, id)
				table[s.queueName(name, id)] = remoting.QueueProgress{BrokerOffset: topic.Queues[id].Max, ConsumerOffset: offset}
			}
		}
	})
	records := s.replica.Records()
	defer records.Close()
	for q, progress := range table {
		if progress.LastTime, err = storeTime(records, q.Topic, q.QueueID, progress.ConsumerOffset-1); err != nil {
			return nil, err
		}
		table[q] = progress
	}
	return remoting.OK().WithBody(remoting.MarshalOffsetTable(table)), nil
}
