package raftlog

import "github.com/prometheus/client_golang/prometheus"

// stats is what the group counts as it goes.
type stats struct {
	elections     prometheus.Counter
	fsync, commit prometheus.Histogram
}

func newStats() stats {
	latency := prometheus.ExponentialBuckets(0.0001, 2, 16)
	return stats{
		elections: prometheus.NewCounter(prometheus.CounterOpts{Name: "keelmq_elections_total", Help: "Terms in which this node has known a leader."}),
		fsync:     prometheus.NewHistogram(prometheus.HistogramOpts{Name: "keelmq_fsync_seconds", Help: "Time to make appended entries durable.", Buckets: latency}),
		commit:    prometheus.NewHistogram(prometheus.HistogramOpts{Name: "keelmq_commit_seconds", Help: "Time from proposing an entry to having applied it.", Buckets: latency}),
	}
}

var (
	termDesc      = prometheus.NewDesc("keelmq_term", "The current Raft term.", nil, nil)
	isLeaderDesc  = prometheus.NewDesc("keelmq_is_leader", "1 if this node leads.", nil, nil)
	hasLeaderDesc = prometheus.NewDesc("keelmq_has_leader", "1 if this node is in touch with a leader.", nil, nil)
	appliedDesc   = prometheus.NewDesc("keelmq_applied_index", "The last entry applied.", nil, nil)
	lagDesc       = prometheus.NewDesc("keelmq_replication_lag_entries", "Entries that a follower lacks. Only the leader reports it.", []string{"member"}, nil)
	reachableDesc = prometheus.NewDesc("keelmq_member_reachable", "1 if a follower answers. Only the leader reports it.", []string{"member"}, nil)
	readyDesc     = prometheus.NewDesc("keelmq_member_ready", "1 if a member is in touch with this node and says that it is ready.", []string{"member"}, nil)
	roundTripDesc = prometheus.NewDesc("keelmq_member_round_trip_seconds", "Time from this node to another member and back.", []string{"member"}, nil)
	freeDesc      = prometheus.NewDesc("keelmq_disk_free_bytes", "Space left on the data folder's disk.", nil, nil)
	diskFullDesc  = prometheus.NewDesc("keelmq_disk_full", "1 if a full disk makes this node refuse sends as the leader, or keeps entries from it as a follower.", nil, nil)
	skewDesc      = prometheus.NewDesc("keelmq_clock_skew_seconds", "How far this node's wall clock is ahead of the voters' median.", nil, nil)
	logSizeDesc   = prometheus.NewDesc("keelmq_log_bytes", "Size of the retained log.", nil, nil)
)

// Collector returns the group's metrics.
func (g *Group) Collector() prometheus.Collector { return collector{g} }

type collector struct{ group *Group }

// Describe sends nothing, since the set of metrics changes with the node's role.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	g := c.group
	for _, stat := range []prometheus.Collector{g.stats.elections, g.stats.fsync, g.stats.commit} {
		stat.Collect(out)
	}
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	status := g.Status()
	gauge(termDesc, float64(status.Term))
	gauge(isLeaderDesc, float64(flag(status.Role == RoleLeader)))
	gauge(hasLeaderDesc, float64(flag(status.Leader != "")))
	gauge(appliedDesc, float64(status.AppliedIndex))
	gauge(freeDesc, float64(g.meter.Last().Free))
	gauge(diskFullDesc, float64(flag(status.DiskFull != "" || g.View().full || g.reserve.Waiting())))
	gauge(skewDesc, g.clock.skewOf(g.self.id()).Seconds())
	gauge(logSizeDesc, float64(status.LogBytes))
	for i, m := range status.Members {
		if i > 0 && status.Members[i-1].Name == m.Name {
			continue // a member that is being replaced is listed twice
		}
		gauge(readyDesc, float64(flag(m.Ready)), m.Name)
		if m.RoundTrip > 0 {
			gauge(roundTripDesc, m.RoundTrip.Seconds(), m.Name)
		}
		if m.Phase != "" {
			gauge(lagDesc, float64(m.Lag), m.Name)
			gauge(reachableDesc, float64(flag(m.Phase != PhaseUnreachable)), m.Name)
		}
	}
}
