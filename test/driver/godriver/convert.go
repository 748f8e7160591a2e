package main

import (
	"strings"

	"github.com/apache/rocketmq-client-go/v2/primitive"

	"github.com/keelmq/keelmq/test/driver"
)

func credentials(c driver.Config) primitive.Credentials {
	return primitive.Credentials{AccessKey: c.AccessKey, SecretKey: c.SecretKey}
}

func toQueue(q driver.Queue) *primitive.MessageQueue {
	return &primitive.MessageQueue{Topic: q.Topic, BrokerName: q.Broker, QueueId: q.ID}
}

func fromQueue(q *primitive.MessageQueue) driver.Queue {
	return driver.Queue{Topic: q.Topic, Broker: q.BrokerName, ID: q.QueueId}
}

func fromQueues(queues []*primitive.MessageQueue) []driver.Queue {
	var out []driver.Queue
	for _, q := range queues {
		out = append(out, fromQueue(q))
	}
	return out
}

func toMessage(m driver.Message) *primitive.Message {
	out := primitive.NewMessage(m.Topic, m.Body).WithTag(m.Tag).WithKeys(strings.Fields(m.Keys))
	out.Flag = m.Flag
	for name, value := range m.Properties {
		out.WithProperty(name, value)
	}
	return out
}

func fromMessages(messages []*primitive.MessageExt) []driver.Delivery {
	var out []driver.Delivery
	for _, m := range messages {
		out = append(out, driver.Delivery{
			Message: driver.Message{
				Topic: m.Topic, Tag: m.GetTags(), Keys: m.GetKeys(), Flag: m.Flag,
				Properties: m.GetProperties(), Body: m.Body,
			},
			Receipt:       driver.Receipt{Queue: fromQueue(m.Queue), Offset: m.QueueOffset, OffsetID: m.OffsetMsgId},
			StoreMillis:   m.StoreTimestamp,
			TransactionID: m.TransactionId,
			StoreSize:     int(m.StoreSize),
		})
	}
	return out
}
