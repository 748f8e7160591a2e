package monitoring

import (
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/keelmq/keelmq/message"
)

// Collector returns the broker's metrics. leading returns nil unless this node leads: only
// the leader reports the replicated state, so that a sum over all members counts it once.
func (m *Monitor) Collector(leading func() *Reports) prometheus.Collector {
	return collector{m, leading}
}

type collector struct {
	monitor *Monitor
	leading func() *Reports
}

// Describe sends nothing, since the families depend on the node's role.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	e := emitter(metrics)
	c.monitor.collectTraffic(e)
	if r := c.leading(); r != nil {
		r.collectTotals(e)
		r.collectGroups(e)
		r.collectClients(e)
	}
}

type emitter chan<- prometheus.Metric

func (e emitter) emit(m metric, value int64, labels ...string) {
	e <- prometheus.MustNewConstMetric(m.desc, m.kind, float64(value), labels...)
}

func (m *Monitor) collectTraffic(e emitter) {
	for key, f := range m.traffic.All {
		total := f.Total()
		if key.Group == "" {
			labels := []string{key.Topic, string(key.Kind), strconv.FormatBool(m.opts.IsSystemTopic(key.Topic))}
			e.emit(messagesIn, total.Messages, labels...)
			e.emit(bytesIn, total.Bytes, labels...)
			continue
		}
		labels := m.outLabels(key.Topic, key.Group)
		e.emit(messagesOut, total.Messages, labels...)
		e.emit(bytesOut, total.Bytes, labels...)
		e.emit(missed, f.Missed(), labels...)
	}
	e.emit(evictions, m.traffic.Evicted.Consumers.Load(), "consumer")
	e.emit(evictions, m.traffic.Evicted.Producers.Load(), "producer")
	e.emit(evictions, m.traffic.Evicted.FilterServers.Load(), "filter_server")
}

func (m *Monitor) outLabels(topic, group string) []string {
	system := m.opts.IsSystemTopic(topic) || message.IsSystemGroup(group)
	return []string{topic, group, strconv.FormatBool(message.IsRetryTopic(topic)), strconv.FormatBool(system)}
}

func (r *Reports) collectTotals(e emitter) {
	totals, topics := r.replica.Totals(), r.replica.TopicFigures()
	e.emit(topicCount, int64(len(topics)))
	e.emit(queueCount, int64(totals.Queues))
	e.emit(timerCount, int64(totals.Timers))
	e.emit(halfCount, int64(totals.Transactions))
	e.emit(damagedCount, int64(r.pending.Damaged()))
	e <- prometheus.MustNewConstMetric(timerDelay.desc, timerDelay.kind, r.monitor.since(totals.NextDue).Seconds())
	for _, topic := range topics {
		if group, isDead := strings.CutPrefix(topic.Name, message.DeadLetterPrefix); isDead {
			e.emit(toDLQ, topic.EverStored, group)
		} else if topic.Name == message.UndecidedTopic {
			e.emit(undecided, topic.EverStored)
		}
	}
}

func (r *Reports) collectGroups(e emitter) {
	groups := r.monitor.groupNames()
	e.emit(groupCount, int64(len(groups)))
	// A scrape holds all series in memory, so there are no more of them than of flows.
	pairsLeft := r.traffic.MaxFlows
	readers := map[string][]string{} // by topic
	for _, group := range groups[:min(len(groups), r.traffic.MaxFlows)] {
		e.emit(deadLetters, r.deadLetters(group), group)
		e.emit(conflicts, int64(min(len(r.groups.Conflict(group)), 1)), group)
		e.emit(duplicateIDs, int64(min(len(r.groups.Duplicates(group)), 1)), group)
		for _, topic := range r.replica.GroupTopics(group) {
			if pairsLeft > 0 {
				readers[topic] = append(readers[topic], group)
				pairsLeft--
			}
		}
	}
	backlogs := r.replica.Backlogs()
	for topic, groups := range readers {
		measured, err := backlogs.In(topic, groups)
		if err != nil {
			r.monitor.opts.Logger.Warn("cannot find the oldest waiting message", "topic", topic, "error", err)
		}
		for i, backlog := range measured {
			labels := r.monitor.outLabels(topic, groups[i])
			e.emit(lagMessages, backlog.Lag, labels...)
			e.emit(lagLatency, r.monitor.since(backlog.WaitingSince).Milliseconds(), labels...)
			e.emit(inFlight, backlog.InFlight, labels...)
			e.emit(ready, backlog.Lag-backlog.InFlight, labels...)
			e.emit(expired, backlog.Expired, labels...)
		}
	}
}

func (r *Reports) collectClients(e emitter) {
	type kind struct {
		group, language string
		role            Role
	}
	counts := map[kind]int64{}
	for _, c := range r.clients() {
		if c.Role == Producer {
			c.Group = ""
		}
		counts[kind{c.Group, strings.ToLower(c.Language), c.Role}]++
	}
	for k, count := range counts {
		if k.role == Producer {
			e.emit(producers, count, k.language)
		} else {
			e.emit(consumers, count, k.group, k.language, string(k.role))
		}
	}
}
