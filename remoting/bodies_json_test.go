package remoting

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestJavaMapKeys(t *testing.T) {
	var info ClusterInfo
	require.NoError(t, Unmarshal([]byte(`{"brokerAddrTable":{"b":{"brokerAddrs":{0:"h:1", 12 :"{1:"}}},"clusterAddrTable":{"c":["b"]}}`), &info))
	require.Equal(t, map[int64]string{0: "h:1", 12: "{1:"}, info.Brokers["b"].Addrs)

	table := QueueTable[QueueRange]{{"b", 0, "t}"}: {Max: 5}, {"b", 1, "t}"}: {Max: 7}}
	var stats TopicStats
	require.NoError(t, Unmarshal(MarshalOffsetTable(table), &stats))
	require.Equal(t, table, stats.Queues)
	require.Equal(t, `{"offsetTable":{{"brokerName":"b","queueId":0,"topic":"t"}:5}}`, string(MarshalOffsetTable(QueueTable[int64]{{"b", 0, "t"}: 5})))
}
