package remoting

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func survivesEncoding[H interface{ Fields() Fields }](t *testing.T, header H, decode func(*Command) (H, error)) {
	t.Helper()
	decoded, err := decode(OK(header.Fields()...))
	require.NoError(t, err)
	require.Equal(t, header, decoded)
	_, err = decode(OK())
	require.ErrorContains(t, err, "is missing")
}

func TestConsumersHeadersSurviveEncoding(t *testing.T) {
	survivesEncoding(t, PullHeader{
		Group: "g", Topic: "t", Queue: 1, Offset: 2, MaxCount: 3, MaxBytes: 4, SysFlag: PullMayHold, Commit: 5, Hold: time.Second,
		Subscription: Subscription{Expression: "a", Type: ExpressionTag, Version: 6}, Life: "7.8",
	}, DecodePull)
	survivesEncoding(t, PullReplyHeader{Next: 2, Min: 1, Max: 3, Life: "7.8"}, DecodePullReply)
	survivesEncoding(t, CommitHeader{Group: "g", Topic: "t", Queue: 1, Offset: 2, Life: "7.8"}, DecodeCommit)
	survivesEncoding(t, GroupOffsetHeader{Group: "g", Topic: "t", Queue: 1, StoredOnly: true}, DecodeGroupOffset)
	survivesEncoding(t, QueueHeader{Topic: "t", Queue: 1}, DecodeQueue)
	survivesEncoding(t, OffsetByTimeHeader{Topic: "t", Queue: 1, Time: 2, Upper: true}, DecodeOffsetByTime)
	survivesEncoding(t, KeyQueryHeader{Topic: "t", Key: "k", Begin: 1, End: 2, MaxCount: 3}, DecodeKeyQuery)
	survivesEncoding(t, ViewHeader{Topic: "t", Position: 1}, DecodeView)
	survivesEncoding(t, ResetHeader{Group: "g", Topic: "t", Queue: 1, Time: 2, Offset: 3, OnlyBack: true}, DecodeReset)
}

func TestAnUnregistrationNamesOnlyTheGroupThatItLeaves(t *testing.T) {
	require.Equal(t, Fields{{"clientID", "c"}, {"consumerGroup", "g"}}, UnregisterHeader{ClientID: "c", ConsumerGroup: "g"}.Fields())
}
