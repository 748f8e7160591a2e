package grpcfront_test

import (
	"context"
	"slices"
	"testing"
	"time"

	v2 "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	. "github.com/keelmq/keelmq/internal/grpctest" //nolint:staticcheck // the tests are written in its terms
	"github.com/keelmq/keelmq/node"
	"github.com/keelmq/keelmq/remoting"
)

func showing(group string, m *v2.Message, after time.Duration) *v2.ChangeInvisibleDurationRequest {
	return &v2.ChangeInvisibleDurationRequest{
		Group: Name(group), Topic: m.Topic, ReceiptHandle: m.SystemProperties.GetReceiptHandle(), InvisibleDuration: durationpb.New(after),
	}
}

func TestOnlyAnAcknowledgementEndsRedelivery(t *testing.T) {
	r := startOne(t)
	r.Send(Message("t", "x"))
	first := r.Receive(waiting("g", "t"), 1)[0]
	r.requireNothing("g", "t")

	refused := r.Call(r.ChangeInvisibleDuration, showing("g", first, 13*time.Hour))
	require.Equal(t, v2.Code_ILLEGAL_INVISIBLE_TIME, refused.Status.Code)
	require.Equal(t, first.SystemProperties.GetReceiptHandle(), refused.ReceiptHandle, "clients keep it")
	RequireOK(t, r.Call(r.ChangeInvisibleDuration, showing("g", first, 0)).Status)
	second := r.Receive(waiting("g", "t"), 1)[0]
	require.EqualValues(t, 2, second.SystemProperties.GetDeliveryAttempt())

	require.Equal(t, v2.Code_INVALID_RECEIPT_HANDLE, r.Call(r.AckMessage, Acking("g", first)).Status.Code)
	require.Equal(t, v2.Code_INVALID_RECEIPT_HANDLE, r.Call(r.AckMessage, Acking("g", Message("t", "never received"))).Status.Code)
	mixed := r.Call(r.AckMessage, Acking("g", Message("t", "never received"), second))
	require.Equal(t, v2.Code_MULTIPLE_RESULTS, mixed.Status.Code)
	RequireOK(t, mixed.Entries[1].Status)
	RequireOK(t, r.Call(r.AckMessage, Acking("g", second)).Status)
	r.requireNothing("g", "t")
}

func TestFilters(t *testing.T) {
	r := startOne(t)
	for _, tag := range []string{"a", "b", "c"} {
		m := Message("t", tag, func(s *system) { s.Tag = &tag })
		m.UserProperties = map[string]string{"letter": tag}
		r.Send(m)
	}
	filtered := func(group string, kind v2.FilterType, expression string) *v2.ReceiveMessageRequest {
		request := waiting(group, "t")
		request.FilterExpression = &v2.FilterExpression{Type: kind, Expression: expression}
		return request
	}
	assert.ElementsMatch(t, []string{"a", "c"}, bodies(r.Receive(filtered("tags", v2.FilterType_TAG, "a || c"), 2)))
	assert.Equal(t, []string{"b"}, bodies(r.Receive(filtered("sql", v2.FilterType_SQL, "letter = 'b'"), 1)))
	refusal, _, err := r.TryReceive(r.Context(), filtered("bad", v2.FilterType_SQL, "letter ="))
	require.NoError(t, err)
	assert.Equal(t, v2.Code_ILLEGAL_FILTER_EXPRESSION, refusal.Code)
}

func TestAFIFOGroupGoesOnPastADeadLetter(t *testing.T) {
	r := startOne(t)
	r.overRemoting(remoting.NewCommand(remoting.UpdateGroup).WithBody([]byte(`{"groupName":"g","consumeEnable":true,"consumeMessageOrderly":true,"retryMaxTimes":2}`)))
	for language, readsList := range map[string]bool{"PYTHON": true, "HTTP": false} {
		r.Language = language
		_, settings, err := r.Start(Subscribing("g", "t"))
		require.NoError(t, err)
		require.True(t, settings.GetSubscription().GetFifo())
		require.EqualValues(t, 3, settings.BackoffPolicy.MaxAttempts)
		require.Equal(t, readsList, settings.BackoffPolicy.GetCustomizedBackoff() != nil, language)
	}
	r.Send(Message("t", "first", inGroup("m")))
	r.Send(Message("t", "second", inGroup("m")))
	request := waiting("g", "t")
	request.BatchSize, request.AutoRenew = 1, true
	first := r.Receive(request, 1)[0]
	r.requireNothing("g", "t")

	RequireOK(t, r.Call(r.ForwardMessageToDeadLetterQueue, &v2.ForwardMessageToDeadLetterQueueRequest{
		Group: Name("g"), Topic: first.Topic, ReceiptHandle: first.SystemProperties.GetReceiptHandle(),
	}).Status)
	require.Equal(t, []string{"second"}, bodies(r.Receive(request, 1)))
	letter := r.Receive(waiting("undertaker", "%DLQ%g"), 1)[0].SystemProperties
	require.Equal(t, []string{first.SystemProperties.MessageId, "t"}, []string{letter.MessageId, letter.DeadLetterQueue.Topic})
}

func TestMessageGroupsKeepTheirOrderInATopicAndAGroupMadeOnFirstUse(t *testing.T) {
	r := startOne(t)
	r.Send(Message("t", "first", inGroup("m")))
	r.Send(Message("t", "second", inGroup("m")))
	first := r.Receive(waiting("g", "t"), 1)
	require.Equal(t, []string{"first"}, bodies(first))
	r.requireNothing("g", "t")

	const free = 5 // more than there are queues
	for range free {
		r.Send(Message("t", "free"))
	}
	require.Equal(t, slices.Repeat([]string{"free"}, free), bodies(r.Receive(waiting("g", "t"), free)))
	RequireOK(t, r.Call(r.AckMessage, Acking("g", first...)).Status)
	require.Equal(t, []string{"second"}, bodies(r.Receive(waiting("g", "t"), 1)))
}

func TestARepeatedReceiveAloneHasTheMessagesOfTheAbandonedOne(t *testing.T) {
	r := startOne(t)
	r.declare("t", "MIXED")
	request := waiting("g", "t")
	request.AutoRenew, request.AttemptId = true, new("attempt")
	ctx, abandon := context.WithCancel(r.Context())
	_, err := r.ReceiveMessage(ctx, request)
	require.NoError(t, err)
	r.requireNothing("g", "t")
	abandon()
	r.Send(Message("t", "x"))
	require.Equal(t, []string{"x"}, bodies(r.Receive(request, 1)))
	r.requireNothing("g", "t")
}

func TestAnAbandonedReceiveGivesItsMessagesBack(t *testing.T) {
	r := startOne(t)
	r.declare("t", "MIXED")
	ctx, abandon := context.WithCancel(r.Context())
	_, err := r.ReceiveMessage(ctx, waiting("g", "t"))
	require.NoError(t, err)
	r.requireNothing("g", "t") // by when the first has all but surely arrived
	abandon()
	r.requireNothing("g", "t")
	r.Send(Message("t", "x"))
	require.EqualValues(t, 1, r.Receive(waiting("g", "t"), 1)[0].SystemProperties.GetDeliveryAttempt())
}

func TestAReceiveEndsBeforeItsDeadline(t *testing.T) {
	r := startOne(t)
	r.declare("t", "MIXED")
	eventually(t, "a receive that would wait for longer is answered", func() bool {
		ctx, cancel := context.WithTimeout(r.Context(), 550*time.Millisecond)
		defer cancel()
		answer, _, _ := r.TryReceive(ctx, waiting("g", "t"))
		return answer.GetCode() == v2.Code_MESSAGE_NOT_FOUND
	})
}

func TestWhatDoesNotExistIsRefusedWithAReason(t *testing.T) {
	r := startOne(t, func(o *node.Options) { o.AutoCreateTopics, o.AutoCreateGroups = false, false })
	assert.Equal(t, v2.Code_TOPIC_NOT_FOUND, r.Call(r.QueryRoute, &v2.QueryRouteRequest{Topic: Name("t")}).Status.Code)
	assert.Equal(t, v2.Code_TOPIC_NOT_FOUND, r.TrySend(Message("t", "x")).Status.Code)
	r.declare("t", "MIXED")
	refusal, _, err := r.TryReceive(r.Context(), waiting("g", "t"))
	require.NoError(t, err)
	assert.Equal(t, v2.Code_CONSUMER_GROUP_NOT_FOUND, refusal.Code)
	_, _, err = r.Start(Subscribing("g", "t"))
	assert.Equal(t, codes.NotFound, status.Code(err))

	lite := Subscribing("g", "t")
	lite.ClientType = v2.ClientType_LITE_PUSH_CONSUMER.Enum()
	_, _, err = r.Start(lite)
	assert.ErrorContains(t, err, "lite topics")
	assert.Equal(t, v2.Code_NOT_IMPLEMENTED, r.Call(r.SyncLiteSubscription, &v2.SyncLiteSubscriptionRequest{}).Status.Code)
}
