package perf

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/internal/procs/procstest"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// BenchmarkScrape measures /metrics on a node with 2 million offsets, each behind its queue's end
// and most in sealed segments. The CPU time is the whole process's while the scrape lasts.
func BenchmarkScrape(b *testing.B) {
	const offsets, messages = 2_000_000, 400_000
	for _, groups := range []int64{200, 2000} {
		queues := offsets / groups
		b.Run(fmt.Sprintf("%d groups of %d queues", groups, queues), func(b *testing.B) {
			r := &scaleRig{kindsRig: &kindsRig{B: b, group: procstest.Start(b, procs.Options{Size: 1, Flags: []string{"--segment-size", "16MiB"}})}}
			r.leader = procstest.Leader(b, r.group)
			r.conn = r.dial()
			require.NoError(b, r.call(remoting.UpdateTopic, remoting.Text("topic", wideTopic),
				remoting.Number("readQueueNums", queues), remoting.Number("writeQueueNums", queues), remoting.Number("perm", message.PermReadWrite)).Err())
			r.times(messages, func(i int64) *remoting.Command { return scaleSend(wideTopic, i%queues, "") })
			r.spreadGroups(groups, queues, messages/queues)

			const scrapes = 5
			var worst, total time.Duration
			for range scrapes {
				before := processCPU(b, r.leader)
				page := scrapeOf(b, r.leader)
				spent := processCPU(b, r.leader) - before
				worst, total = max(worst, spent), total+spent
				require.Equal(b, int(groups), strings.Count(page, "\nrocketmq_consumer_lag_latency_milliseconds{"))
			}
			before := processCPU(b, r.leader)
			require.NoError(b, r.call(remoting.ListGroups).Err())
			b.ReportMetric((processCPU(b, r.leader) - before).Seconds(), "group-list-cpu-s")
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(total.Seconds()/scrapes, "scrape-cpu-s")
			b.ReportMetric(worst.Seconds(), "worst-scrape-cpu-s")
		})
	}
}

// spreadGroups gives each group an offset below depth in every queue, and neighbouring groups different ones.
func (r *scaleRig) spreadGroups(groups, queues, depth int64) {
	status, err := r.leader.Status(r.Context())
	require.NoError(r, err)
	moves := make([]remoting.Move, queues)
	for group := range groups {
		for id := range queues {
			moves[id] = remoting.Move{Queue: remoting.Queue{BrokerName: status.BrokerName, Topic: wideTopic, QueueID: int32(id)}, To: (7*group + id%3) % depth}
		}
		header := remoting.ApplyResetHeader{Group: narrowName(group), Topic: wideTopic}
		reply, err := r.conn.Call(r.Context(), remoting.NewCommand(remoting.ApplyReset, header.Fields()...).WithBody(remoting.Marshal(moves)))
		require.NoError(r, err)
		require.NoError(r, reply.Err())
	}
}

func scrapeOf(b *testing.B, n *procs.Node) string {
	response, err := http.Get("http://" + n.HTTPAddr + "/metrics")
	require.NoError(b, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	require.NoError(b, err)
	return string(page)
}

// processCPU returns the user and system time that a node has used, which Linux counts in hundredths of a second.
func processCPU(b *testing.B, n *procs.Node) (used time.Duration) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", n.Process().Pid()))
	require.NoError(b, err)
	_, afterName, _ := strings.Cut(string(stat), ") ")
	for _, field := range strings.Fields(afterName)[11:13] {
		ticks, err := strconv.Atoi(field)
		require.NoError(b, err)
		used += time.Duration(ticks) * 10 * time.Millisecond
	}
	return used
}
