package remotingfront

import (
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// metric is one family. Those named rocketmq_ have RocketMQ 5's names and labels.
type metric struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

func counter(name, help string, labels ...string) metric {
	return metric{prometheus.NewDesc(name, help, labels, nil), prometheus.CounterValue}
}

func gauge(name, help string, labels ...string) metric {
	return metric{prometheus.NewDesc(name, help, labels, nil), prometheus.GaugeValue}
}

var (
	inLabels  = []string{"topic", "message_type", "is_system"}
	outLabels = []string{"topic", "consumer_group", "is_retry", "is_system"}

	messagesIn  = counter("rocketmq_messages_in_total", "Messages that producers sent to this node while it led.", inLabels...)
	bytesIn     = counter("rocketmq_throughput_in_total", "Bytes of those messages, as stored.", inLabels...)
	messagesOut = counter("rocketmq_messages_out_total", "Messages that this node delivered while it led.", outLabels...)
	bytesOut    = counter("rocketmq_throughput_out_total", "Bytes of those messages.", outLabels...)
	missed      = counter("keelmq_consumer_missed_messages_total", "Messages that expired before the group read them, counted when it skips them.", outLabels...)
	evictions   = counter("keelmq_client_evictions_total", "Clients that this node removed for their silence.", "role")

	lagMessages  = gauge("rocketmq_consumer_lag_messages", "Stored messages that the group has not committed.", outLabels...)
	lagLatency   = gauge("rocketmq_consumer_lag_latency_milliseconds", "Age of the oldest of those messages.", outLabels...)
	expired      = gauge("keelmq_consumer_expired_messages", "Messages that expired unread, and that the group has yet to skip.", outLabels...)
	toDLQ        = counter("rocketmq_send_to_dlq_messages_total", "Dead letters that the group has ever had.", "consumer_group")
	deadLetters  = gauge("keelmq_dead_letters", "Dead letters that are kept and have not been redriven.", "consumer_group")
	conflicts    = gauge("keelmq_subscription_conflict", "1 if the group's members subscribe differently, so that messages are skipped.", "consumer_group")
	twinIDs      = gauge("keelmq_duplicate_client_id", "1 if two processes in the group use one client ID, so that messages are handled twice.", "consumer_group")
	consumers    = gauge("rocketmq_consumer_connections", "Live consumers.", "consumer_group", "language", "consume_mode")
	producers    = gauge("rocketmq_producer_connections", "Live producers, once for each of their groups.", "language")
	topicCount   = gauge("rocketmq_topic_number", "Topics.")
	groupCount   = gauge("rocketmq_consumer_group_number", "Consumer groups.")
	queueCount   = gauge("keelmq_queues", "Queues of all topics.")
	halfCount    = gauge("rocketmq_half_messages", "Transactions that are not decided yet.")
	undecided    = counter("keelmq_transactions_abandoned_total", "Transactions that were set aside because no producer decided them.")
	timerCount   = gauge("keelmq_pending_timers", "Delayed messages and retries that wait for their time.")
	damagedCount = gauge("keelmq_pending_damaged", "Delayed messages, retries and transactions that are known to be unreadable.")
	timerDelay   = gauge("keelmq_timer_overdue_seconds", "How long the most urgent of them has been due.")
)

// Collector returns the broker's metrics. Only the leader reports the replicated
// state, so that a sum over all members counts it once.
func (b *Broker) Collector() prometheus.Collector { return collector{b} }

type collector struct{ *Broker }

// Describe sends nothing, since the families depend on the node's role.
func (collector) Describe(chan<- *prometheus.Desc) {}

type emitter chan<- prometheus.Metric

func (e emitter) emit(m metric, value int64, labels ...string) {
	e <- prometheus.MustNewConstMetric(m.desc, m.kind, float64(value), labels...)
}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	c.refusals.count.Collect(metrics)
	e := emitter(metrics)
	for key, f := range c.traffic.all {
		if key.group == "" {
			labels := []string{key.topic, key.kind, strconv.FormatBool(c.isSystemTopic(key.topic))}
			e.emit(messagesIn, f.messages.Load(), labels...)
			e.emit(bytesIn, f.bytes.Load(), labels...)
			continue
		}
		labels := c.outLabels(key.topic, key.group)
		e.emit(messagesOut, f.messages.Load(), labels...)
		e.emit(bytesOut, f.bytes.Load(), labels...)
		e.emit(missed, f.missed.Load(), labels...)
	}
	evicted := &c.core.Traffic.Evicted
	e.emit(evictions, evicted.Consumers.Load(), "consumer")
	e.emit(evictions, evicted.Producers.Load(), "producer")
	e.emit(evictions, evicted.FilterServers.Load(), "filter_server")
	if lead := c.group.View().Leadership; lead != nil {
		c.collectState(e)
		c.collectGroups(e, c.leaders.Get(lead).summaries())
		e.emit(damagedCount, int64(c.leaders.Get(lead).subjects.Pending.Damaged()))
		collectClients(e, c.leaders.Get(lead).clients())
	}
}

func (c collector) outLabels(topic, group string) []string {
	return []string{topic, group, strconv.FormatBool(isRetryTopic(topic)), strconv.FormatBool(c.isSystemTopic(topic) || message.IsSystemGroup(group))}
}

// collectState emits nothing inside the View: a slow scrape must not hold up commits.
func (c collector) collectState(e emitter) {
	counts, dead := map[metric]int64{}, map[string]int64{}
	var overdue float64
	c.replica.View(func(s *fsm.State) {
		counts[topicCount], counts[queueCount] = int64(len(s.Topics)), int64(s.Queues)
		counts[timerCount], counts[halfCount] = int64(s.Pending.Total().Timers), int64(s.Pending.Total().Halves)
		overdue = c.overdue(s).Seconds()
		for name, topic := range s.Topics {
			if group, isDead := strings.CutPrefix(name, message.DeadLetterPrefix); isDead {
				dead[group] = everStored(topic)
			} else if name == undecidedTopic {
				counts[undecided] = everStored(topic)
			}
		}
	})
	for m, count := range counts {
		e.emit(m, count)
	}
	for group, count := range dead {
		e.emit(toDLQ, count, group)
	}
	e <- prometheus.MustNewConstMetric(timerDelay.desc, timerDelay.kind, overdue)
}

func everStored(topic *fsm.Topic) (count int64) {
	for _, q := range topic.Queues {
		count += q.Max
	}
	return count
}

func (c collector) collectGroups(e emitter, groups []remoting.GroupSummary) {
	e.emit(groupCount, int64(len(groups)))
	// A scrape holds all series in memory, so there are no more of them than of flows.
	pairs := c.traffic.maxFlows
	for _, g := range groups[:min(len(groups), pairs)] {
		e.emit(deadLetters, g.DeadLetters, g.Name)
		e.emit(conflicts, int64(min(len(g.Conflict), 1)), g.Name)
		e.emit(twinIDs, int64(min(len(g.Twins), 1)), g.Name)
		places := c.places(g.Name)
		if err := c.addWaitingSince(places); err != nil {
			c.logger.Warn("cannot read a group's oldest waiting message", "group", g.Name, "error", err)
		}
		for ; len(places) > 0 && pairs > 0; pairs-- {
			topic := places[0].Topic
			var lag, waited, lost int64
			for ; len(places) > 0 && places[0].Topic == topic; places = places[1:] {
				p := places[0]
				lag, waited, lost = lag+p.Lag, max(waited, c.waited(p)), lost+max(p.End-p.Lag-p.Committed, 0)
			}
			labels := c.outLabels(topic, g.Name)
			e.emit(lagMessages, lag, labels...)
			e.emit(lagLatency, waited, labels...)
			e.emit(expired, lost, labels...)
		}
	}
}

func collectClients(e emitter, clients []remoting.ClientInfo) {
	type kind struct{ group, language, role string }
	counts := map[kind]int64{}
	for _, c := range clients {
		if c.Role == roleProducer {
			c.Group = ""
		}
		counts[kind{c.Group, strings.ToLower(c.Language), c.Role}]++
	}
	for k, count := range counts {
		if k.role == roleProducer {
			e.emit(producers, count, k.language)
		} else {
			e.emit(consumers, count, k.group, k.language, k.role)
		}
	}
}
