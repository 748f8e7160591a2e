package main

import (
	"context"
	"sync"

	"github.com/apache/rocketmq-client-go/v2/admin"
	"github.com/apache/rocketmq-client-go/v2/primitive"

	"github.com/keelmq/keelmq/test/driver"
	"github.com/keelmq/keelmq/test/driver/lines"
)

type adminClient struct{ driver.Config }

// newAdmin keeps admins apart: the library takes their client IDs from the clock.
var newAdmin sync.Mutex

func openAdmin(req driver.Request) (lines.Client, error) {
	return adminClient{req.Config}, nil
}

func (c adminClient) Serve(req driver.Request) (reply driver.Reply, err error) {
	if req.Op == "close" {
		return reply, nil
	}
	// The library's admin keeps a route for ever, so each request gets a new one.
	newAdmin.Lock()
	a, err := admin.NewAdmin(append(adminTLS(c.TLS), admin.WithResolver(primitive.NewPassthroughResolver(c.NameServers)),
		admin.WithCredentials(credentials(c.Config)))...)
	newAdmin.Unlock()
	if err != nil {
		return reply, err
	}
	defer a.Close()

	ctx := context.Background()
	switch req.Op {
	case "createTopic":
		err = a.CreateTopic(ctx, admin.WithTopicCreate(req.Topic), admin.WithBrokerAddrCreate(req.Addr),
			admin.WithReadQueueNums(req.Count), admin.WithWriteQueueNums(req.Count))
	case "deleteTopic":
		err = a.DeleteTopic(ctx, admin.WithTopicDelete(req.Topic), admin.WithBrokerAddrDelete(req.Addr))
	case "topics":
		var list *admin.TopicList
		if list, err = a.FetchAllTopicList(ctx); err == nil {
			reply.Topics = list.TopicList
		}
	case "queues":
		var queues []*primitive.MessageQueue
		queues, err = a.FetchPublishMessageQueues(ctx, req.Topic)
		reply.Queues = fromQueues(queues)
	default:
		err = errUnknownOp
	}
	return reply, err
}
