package monitoring

import "github.com/prometheus/client_golang/prometheus"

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
	inFlight     = gauge("rocketmq_consumer_inflight_messages", "The part of the lag that POP consumers have not acknowledged.", outLabels...)
	ready        = gauge("rocketmq_consumer_ready_messages", "The rest of the lag.", outLabels...)
	expired      = gauge("keelmq_consumer_expired_messages", "Messages that expired unread, and that the group has yet to skip.", outLabels...)
	toDLQ        = counter("rocketmq_send_to_dlq_messages_total", "Dead letters that the group has ever had.", "consumer_group")
	deadLetters  = gauge("keelmq_dead_letters", "Dead letters that are kept and have not been redriven.", "consumer_group")
	conflicts    = gauge("keelmq_subscription_conflict", "1 if the group's members subscribe differently, so that some messages wait until they agree.", "consumer_group")
	duplicateIDs = gauge("keelmq_duplicate_client_id", "1 if two processes in the group use one client ID, so that messages are handled twice.", "consumer_group")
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
