package remotingfront

import (
	"fmt"
	"slices"
	"strings"

	"github.com/keelmq/keelmq/remoting"
)

func (b *Broker) queueName(topic string, id int32) remoting.Queue {
	return remoting.Queue{BrokerName: b.opts.BrokerName, Topic: topic, QueueID: id}
}

func (s *session) topicStats(request *remoting.Command) (reply *remoting.Command, err error) {
	name, table := request.Fields.Get("topic"), remoting.QueueTable[remoting.QueueRange]{}
	queues := s.queuesInUse(name)
	if queues == 0 {
		return nil, noTopic(name)
	}
	records := s.replica.Records()
	for id := range queues {
		extent := s.replica.Extent(name, id)
		r := remoting.QueueRange{Min: extent.Min, Max: extent.Max}
		if r.LastUpdate, err = records.StoreTime(name, id, r.Max-1); err != nil {
			return nil, err
		}
		table[s.queueName(name, id)] = r
	}
	return tableReply(table, "topicPutTps", rateOf(s.traffic.into(name))), nil
}

func (s *session) consumeStats(request *remoting.Command) (reply *remoting.Command, err error) {
	header := request.Reader()
	group, only := request.Fields.Get("consumerGroup"), header.Int32Or("onlyQueueId", -1)
	topics := strings.FieldsFunc(request.Fields.Get("topic")+";"+request.Fields.Get("topicList"), func(r rune) bool { return r == ';' })
	slices.Sort(topics)
	topics = slices.Compact(topics)
	// RocketMQ 5's tools also read pullOffset. It is not tracked, so nothing shows as in flight.
	type progress struct {
		remoting.QueueProgress
		Pulled int64 `json:"pullOffset"`
	}
	table, rate := remoting.QueueTable[progress]{}, 0.0
	records := s.replica.Records()
	for _, p := range s.places(group, topics...) {
		// The field is keelmq's own. Queue 0 stays, to show which topics the group reads.
		if only >= 0 && p.QueueID != only && p.QueueID != 0 {
			continue
		}
		last, err := records.StoreTime(p.Topic, p.QueueID, p.Committed-1)
		if err != nil {
			return nil, err
		}
		table[p.Queue] = progress{remoting.QueueProgress{BrokerOffset: p.End, ConsumerOffset: p.Committed, LastTime: last}, p.Committed}
		if p.QueueID == 0 {
			rate += rateOf(s.traffic.outOf(p.Topic, group))
		}
	}
	return tableReply(table, "consumeTps", rate), header.Err
}

// tableReply puts a rate beside a table of queues.
func tableReply[V any](table remoting.QueueTable[V], name string, rate float64) *remoting.Command {
	return remoting.OK().WithBody(fmt.Appendf(nil, `{%q:%s,%s`, name, decimal(rate), remoting.MarshalOffsetTable(table)[1:]))
}
