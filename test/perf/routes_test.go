package perf

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// BenchmarkListRoutes lists 900,000 registered routes on the leader of three, while one sender
// waits for each send. It reports the longest send with and without the listing.
func BenchmarkListRoutes(b *testing.B) {
	const brokers, topicsEach, listings = 90, 10_000, 5
	r := kindsStart(b, 3)
	topic := r.topic("orders")
	names, err := remoting.Dial(b.Context(), r.leader.NamesrvAddr, nil)
	require.NoError(b, err)
	b.Cleanup(names.Close)
	ask := func(request *remoting.Command) []byte {
		reply, err := names.Call(b.Context(), request)
		require.NoError(b, err)
		require.NoError(b, reply.Err())
		return reply.Body
	}
	for broker := range brokers {
		table := remoting.TopicTable{Topics: map[string]remoting.TopicConfig{}}
		for i := range topicsEach {
			name := fmt.Sprintf("t-%d-%d", broker, i)
			table.Topics[name] = remoting.TopicConfig{Name: name, ReadQueues: 4, WriteQueues: 4, Perm: message.PermReadWrite}
		}
		header := remoting.RegisterBrokerHeader{Cluster: "other", Broker: remoting.BrokerHeader{Name: fmt.Sprint("other-", broker), Addr: fmt.Sprint("127.0.0.1:", 1+broker)}}
		ask(remoting.NewCommand(remoting.RegisterBroker, header.Fields()...).WithBody(remoting.Marshal(remoting.Registration{Table: table})))
	}
	term := func() uint64 {
		status, err := r.leader.Status(b.Context())
		require.NoError(b, err)
		return status.Term
	}

	firstTerm := term()
	quiet := r.longestSendDuring(topic, func() { time.Sleep(2 * time.Second) })
	var list []byte
	start := time.Now()
	listing := r.longestSendDuring(topic, func() {
		for range listings {
			list = ask(remoting.NewCommand(remoting.GetAllTopics))
		}
	})
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(time.Since(start).Seconds()*1000/listings, "list-ms")
	b.ReportMetric(quiet.Seconds()*1000, "quiet-longest-send-ms")
	b.ReportMetric(listing.Seconds()*1000, "listing-longest-send-ms")
	b.ReportMetric(float64(term()-firstTerm), "elections")

	var listed remoting.TopicList
	require.NoError(b, remoting.Unmarshal(list, &listed))
	require.Greater(b, len(listed.Topics), brokers*topicsEach)
}

// longestSendDuring sends one message at a time for as long as work runs.
func (r *kindsRig) longestSendDuring(topic string, work func()) time.Duration {
	stop, result := make(chan struct{}), make(chan time.Duration, 1)
	go func() {
		var longest time.Duration
		defer func() { result <- longest }()
		for {
			start := time.Now()
			reply, err := r.conn.Call(r.Context(), kindsSend(topic, 0, "", []byte("a message")))
			if err == nil {
				err = reply.Err()
			}
			if err != nil {
				r.Error(err)
				return
			}
			longest = max(longest, time.Since(start))
			select {
			case <-stop:
				return
			default:
			}
		}
	}()
	work()
	close(stop)
	return <-result
}
