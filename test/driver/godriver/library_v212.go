//go:build v212

package main

import (
	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/admin"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
)

const undecided = primitive.UnknowState

// v2.1.2 has no TLS, so package driver never asks for it, and no search by time.

func adminTLS(bool) []admin.AdminOption { return nil }

func consumerTLS(bool) []consumer.Option { return nil }

func producerTLS(bool) []producer.Option { return nil }

func offsetForTime(rocketmq.PullConsumer, *primitive.MessageQueue, int64) (int64, error) {
	return 0, errUnknownOp
}
