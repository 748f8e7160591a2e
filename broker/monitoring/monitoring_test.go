package monitoring_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/broker"
	"github.com/keelmq/keelmq/broker/brokertest"
	"github.com/keelmq/keelmq/broker/monitoring"
	"github.com/keelmq/keelmq/broker/topics"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
)

const queues, depth = 3, 12

// fill stores depth messages in each queue of "orders", a second apart and over several
// segments. Group "g<n>" stands at offset n in the last queue, and further on in the others.
func fill(t *testing.T) *brokertest.Broker {
	t.Parallel()
	var ahead atomic.Int64
	start := time.Now()
	b := brokertest.Start(t, func(o *broker.Options) {
		o.Clock = func() time.Time { return start.Add(time.Duration(ahead.Load()) * time.Second) }
	})
	require.NoError(t, b.Lead.Change(fsm.PutTopic{Config: topics.Plain("orders", queues)}))
	for i := range int32(queues * depth) {
		ahead.Add(1)
		_, err := b.Lead.Do(fsm.Commands{}.Append(&message.Record{Topic: "orders", QueueID: i % queues, Body: make([]byte, 100<<10)}))
		require.NoError(t, err)
	}
	b.Eventually(func() bool { return len(b.Replica.Log().Sealed()) >= 2 }, "segments are sealed")
	var commits fsm.Commands
	for n := range int64(depth + 1) {
		for queue := range int32(queues) {
			commits = commits.CommitOffset(fmt.Sprint("g", n), "orders", queue, min(n+int64(queues-1-queue), depth))
		}
	}
	_, err := b.Lead.Do(commits)
	require.NoError(t, err)
	return b
}

// gauges returns a family's values by consumer group.
func gauges(t *testing.T, b *brokertest.Broker, family string) map[string]float64 {
	registry := prometheus.NewRegistry()
	registry.MustRegister(b.Collector())
	families, err := registry.Gather()
	require.NoError(t, err)
	values := map[string]float64{}
	for _, f := range families {
		for _, metric := range f.GetMetric() {
			for _, label := range metric.GetLabel() {
				if f.GetName() == family && label.GetName() == "consumer_group" {
					values[label.GetValue()] = metric.GetGauge().GetValue()
				}
			}
		}
	}
	return values
}

func TestScrapeAgreesWithTheMessagesThemselves(t *testing.T) {
	b := fill(t)
	lags, ages := gauges(t, b, "rocketmq_consumer_lag_messages"), gauges(t, b, "rocketmq_consumer_lag_latency_milliseconds")
	require.Len(t, ages, depth+1)
	for group, age := range ages {
		detail, err := b.Monitoring.Group(b.Admin, group)
		require.NoError(t, err)
		var oldest int64
		for _, q := range detail.Queues {
			if q.Lag > 0 {
				oldest = max(oldest, b.Group.Now().UnixMilli()-q.WaitingSince)
			}
		}
		assert.EqualValues(t, oldest, age, group)
		assert.EqualValues(t, detail.Backlog.Lag, lags[group], group)
	}
	assert.EqualValues(t, 12+11+10, lags["g0"])
	assert.Greater(t, ages["g0"], ages["g1"])
	assert.Zero(t, ages["g12"])
}

func TestStatistics(t *testing.T) {
	b := fill(t)
	stats, err := b.Monitoring.TopicStats(b.Admin, "orders")
	require.NoError(t, err)
	require.Len(t, stats.Queues, queues)
	assert.Equal(t, fsm.QueueRange{Max: depth}, stats.Queues[0].QueueRange)

	consumed, err := b.Monitoring.ConsumeStats(b.Admin, monitoring.ConsumeQuery{Group: "g12", OnlyQueue: 2})
	require.NoError(t, err)
	require.Len(t, consumed.Queues, 2)
	assert.Equal(t, stats.Queues[2].Newest, consumed.Queues[1].Consumed)

	groups, err := b.Monitoring.GroupsOfTopic(b.Admin, "orders")
	require.NoError(t, err)
	assert.Len(t, groups, depth+1)
	overview, err := b.Monitoring.Overview(b.Admin)
	require.NoError(t, err)
	assert.Contains(t, overview.Topics, monitoring.TopicSummary{Name: "orders", Queues: queues, Messages: queues * depth})

	_, err = b.Monitoring.TopicStats(b.Admin, "absent")
	brokertest.Refused(t, message.NoTopic, err)
	_, err = b.Monitoring.Group(b.Admin, "absent")
	brokertest.Refused(t, message.NoGroup, err)
}

func TestUserSeesOnlyItsOwn(t *testing.T) {
	b := fill(t)
	user := b.Account("user", nil, acl.Rights{"g1": acl.Sub})
	_, err := b.Monitoring.Group(user, "g1")
	require.NoError(t, err)
	for _, err := range []error{
		errorOf(b.Monitoring.Group(user, "g2")), errorOf(b.Monitoring.TopicsOfGroup(user, "g2")),
		errorOf(b.Monitoring.Groups(user)), errorOf(b.Monitoring.Overview(user)), errorOf(b.Monitoring.Runtime(user)),
		errorOf(b.Monitoring.Producers(user)), errorOf(b.Monitoring.GroupsOfTopic(user, "orders")),
		errorOf(b.Monitoring.TopicStats(user, "orders")), errorOf(b.Monitoring.TimeSpans(user, "g1", "orders")),
		errorOf(b.Monitoring.ConsumeStats(user, monitoring.ConsumeQuery{Group: "g1", Topics: []string{"orders"}})),
	} {
		brokertest.Refused(t, message.Forbidden, err)
	}
}

func errorOf[T any](_ T, err error) error { return err }
