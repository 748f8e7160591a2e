package perf

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

const kindsBatch = 250

// fill stores count messages, each with two keys, a tag and three more properties.
func (r *kindsRig) fill(topic string, count int64, size int) {
	body := make([]byte, size)
	r.load(4*kindsConnections, func(batch int64) *remoting.Command {
		if batch*kindsBatch >= count {
			return nil
		}
		items := make([]byte, 0, kindsBatch*(size+160))
		for i := batch * kindsBatch; i < (batch+1)*kindsBatch; i++ {
			item := message.BatchItem{Body: body, Properties: message.Properties(
				fmt.Sprintf("UNIQ_KEY\x01%032X\x02KEYS\x01order-%d\x02TAGS\x01paid\x02region\x01eu\x02items\x017\x02price\x01%d.5", i, i, i%1000))}
			items = item.Append(items)
		}
		request := kindsSend(topic, 0, "", items)
		request.Code = remoting.SendBatchMessage
		return request
	}, nil)
}

// BenchmarkKindsSQL has one consumer scan a queue of a million messages, of which
// its filter tests three properties and chooses 1%.
func BenchmarkKindsSQL(b *testing.B) {
	r := kindsStart(b, 1)
	for _, size := range []int{100, 1024} {
		const passes = 3
		topic, matched := r.topic("scan"+strconv.Itoa(size)), 0
		r.fill(topic, million, size)
		start := time.Now()
		for range passes {
			for offset := int64(0); offset < million; {
				var records []message.Record
				records, offset = r.pull(topic, offset, remoting.ExpressionSQL92, "region IN ('eu', 'us') AND items BETWEEN 1 AND 9 AND price > 990.0")
				matched += len(records)
			}
		}
		b.ReportMetric(passes*million/time.Since(start).Seconds(), fmt.Sprintf("msg/s-of-%dB", size))
		require.Equal(b, passes*million/100, matched)
	}
}

// BenchmarkKindsLookup asks for random keys, each once, among 10 GiB of 1 KiB
// messages that were just written, and so are in the page cache if it has room.
func BenchmarkKindsLookup(b *testing.B) {
	const count = 8_500_000
	r := kindsStart(b, 1)
	topic := r.topic("orders")
	r.fill(topic, count, 1024)
	status, err := r.leader.Status(b.Context())
	require.NoError(b, err)
	b.ReportMetric(float64(status.LogBytes)/(1<<30), "GiB")

	var times []time.Duration
	random := rand.New(rand.NewPCG(1, 1))
	for range 1000 {
		key, start := fmt.Sprint("order-", random.IntN(count)), time.Now()
		reply := r.call(remoting.QueryMessage, remoting.Text("topic", topic), remoting.Text("key", key), remoting.Number("maxNum", 32),
			remoting.Number("beginTimestamp", 0), remoting.Number("endTimestamp", int64(math.MaxInt64)))
		times = append(times, time.Since(start))
		found := r.decode(reply.Body)
		require.Len(b, found, 1)
		require.Equal(b, key, found[0].Properties.Get(message.PropertyKeys))
	}
	r.reportTimes("lookup", times)
}
