package remoting

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestHeartbeatsInTheSpellingOfEachClient(t *testing.T) {
	want := ConsumerData{
		Group: "g", ConsumeType: ConsumePassively, MessageModel: Clustering, ConsumeFrom: ConsumeFromFirst,
		Subscriptions: []Subscription{{Topic: "t", Expression: "a", Version: 1700000000000}},
	}
	for client, body := range map[string]string{
		"C++": `{"consumeFromWhere":4,"consumeType":1,"groupName":"g","messageModel":1,` +
			`"subscriptionDataSet":[{"codeSet":[0],"subString":"a","subVersion":"1700000000000","tagsSet":["a"],"topic":"t"}]}` + "\n",
		"Java": `{"consumeFromWhere":"CONSUME_FROM_FIRST_OFFSET","consumeType":"CONSUME_PASSIVELY","groupName":"g","messageModel":"CLUSTERING",` +
			`"subscriptionDataSet":[{"subString":"a","subVersion":1700000000000,"topic":"t"}]}`,
		"keelmq": string(Marshal(want)),
	} {
		var got ConsumerData
		require.NoError(t, Unmarshal([]byte(body), &got), client)
		require.Equal(t, want, got, client)
	}

	var got ConsumerData
	require.NoError(t, Unmarshal([]byte(`{"consumeFromWhere":0,"consumeType":0,"messageModel":0}`), &got))
	require.Equal(t, ConsumerData{ConsumeType: ConsumeActively, MessageModel: Broadcasting, ConsumeFrom: ConsumeFromLast}, got)

	for body, cause := range map[string]string{
		`{"messageModel":2}`:                           "messageModel",
		`{"consumeType":-1}`:                           "consumeType",
		`{"consumeFromWhere":[]}`:                      "consumeFromWhere",
		`{"subscriptionDataSet":[{"subVersion":1.5}]}`: "subVersion",
	} {
		require.ErrorContains(t, Unmarshal([]byte(body), &got), cause)
	}
}
