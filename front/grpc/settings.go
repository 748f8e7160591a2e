package grpcfront

import (
	"cmp"
	"math"
	"time"

	v2 "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
)

// RocketMQ's settings for clients.
const (
	sendAttempts     = 3
	receiveBatchSize = 32
	usualHold        = 20 * time.Second
)

// completeSettings turns a client's settings into the broker's answer. group is of no use to a producer.
func completeSettings(settings *v2.Settings, group *fsm.GroupSettings, client language, maxBodySize int64) {
	settings.Metric = &v2.Metric{}
	if publishing := settings.GetPublishing(); publishing != nil {
		publishing.MaxBodySize, publishing.ValidateMessageType = int32(maxBodySize), true
		attempts := cmp.Or(settings.BackoffPolicy.GetMaxAttempts(), sendAttempts)
		settings.BackoffPolicy = exponential(10*time.Millisecond, time.Second, 2)
		settings.BackoffPolicy.MaxAttempts = attempts
	}
	if subscription := settings.GetSubscription(); subscription != nil {
		subscription.Fifo, subscription.ReceiveBatchSize = new(group.Orderly), new(int32(receiveBatchSize))
		if settings.GetClientType() != v2.ClientType_SIMPLE_CONSUMER { // which has its user's
			subscription.LongPollingTimeout = durationpb.New(usualHold)
		}
		settings.BackoffPolicy = backoffFor(client, group.RetryPolicy)
		settings.BackoffPolicy.MaxAttempts = int32(min(max(int64(group.RetryMaxTimes), 0)+1, math.MaxInt32))
	}
}

// backoffFor returns a group's policy in a form that the client reads: Node ignores a list, and Python a formula.
func backoffFor(client language, policy *message.RetryPolicy) *v2.RetryPolicy {
	delays := policy.Delays()
	if initial, most, multiplier, isFormula := policy.Exponential(); isFormula && client != python {
		return exponential(initial, most, multiplier)
	}
	if client == nodeJS { // the formula that has the list's first and last delays in their places
		first, last := max(delays[0], time.Millisecond), delays[len(delays)-1]
		return exponential(first, max(first, last), max(math.Pow(float64(last)/float64(first), 1/float64(max(len(delays)-1, 1))), 1))
	}
	list := &v2.CustomizedBackoff{}
	for _, delay := range delays {
		list.Next = append(list.Next, durationpb.New(delay))
	}
	return &v2.RetryPolicy{Strategy: &v2.RetryPolicy_CustomizedBackoff{CustomizedBackoff: list}}
}

func exponential(initial, most time.Duration, multiplier float64) *v2.RetryPolicy {
	return &v2.RetryPolicy{Strategy: &v2.RetryPolicy_ExponentialBackoff{ExponentialBackoff: &v2.ExponentialBackoff{
		Initial: durationpb.New(initial), Max: durationpb.New(most), Multiplier: float32(multiplier),
	}}}
}

func subscriptionOf(topic string, filter *v2.FilterExpression) fsm.Subscription {
	if filter.GetType() == v2.FilterType_SQL {
		return fsm.Subscription{Topic: topic, Type: fsm.ExpressionSQL92, Expression: filter.Expression}
	}
	return fsm.Subscription{Topic: topic, Type: fsm.ExpressionTag, Expression: cmp.Or(filter.GetExpression(), "*")}
}
