//go:build !v212

package main

import (
	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/admin"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
)

// The library has renamed this.
const undecided = primitive.UnkonwnState

// These calls came to the library after v2.1.2.

func adminTLS(on bool) []admin.AdminOption { return []admin.AdminOption{admin.WithTls(on)} }

func consumerTLS(on bool) []consumer.Option { return []consumer.Option{consumer.WithTls(on)} }

func producerTLS(on bool) []producer.Option { return []producer.Option{producer.WithTls(on)} }

func offsetForTime(c rocketmq.PullConsumer, queue *primitive.MessageQueue, millis int64) (int64, error) {
	return c.OffsetForTimestamp(queue, millis)
}
