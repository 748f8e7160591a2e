package broker

import (
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/keelmq/keelmq/message"
)

// Options is the broker's settings.
type Options struct {
	ClusterName, BrokerName string
	// ScanInterval is how often silent clients are looked for, and ClientExpiry
	// how long they may be silent.
	ScanInterval, ClientExpiry time.Duration
	SegmentSize                int64
	// Retention is how long messages are kept. RetentionSize, unless zero, also
	// bounds the log's bytes.
	Retention     time.Duration
	RetentionSize int64
	// DelayLevels is the delay of each level, from 1 on.
	DelayLevels []time.Duration
	// LockLifetime is how long a queue's lock lasts unless it is renewed.
	LockLifetime time.Duration
	// MaxInFlight bounds the messages that one group's POP consumers have not acknowledged.
	MaxInFlight int64
	// RenewalGrace is how long a POP consumer may be silent before its messages are no longer renewed.
	RenewalGrace time.Duration
	// A transaction is first checked after TransactionTimeout, then at each
	// TransactionCheckInterval, and is set aside after TransactionCheckMax checks.
	TransactionTimeout, TransactionCheckInterval time.Duration
	TransactionCheckMax                          int
	// MaxMessageSize bounds a send's body, in bytes.
	MaxMessageSize int64
	// AutoCreateTopics and AutoCreateGroups let a client's first use create them.
	AutoCreateTopics, AutoCreateGroups bool
	// Memory, unless zero, is what the broker's limits follow from, in place of the process's memory limit.
	Memory int64
	// Clock is this node's wall clock. Store times and timers use the median of the voters'.
	Clock  func() time.Time
	Logger hclog.Logger
}

// DefaultOptions returns RocketMQ's usual settings. They log nothing.
func DefaultOptions() Options {
	const s, h = time.Second, time.Hour
	return Options{
		ClusterName: "DefaultCluster", BrokerName: "broker-a",
		ScanInterval: 10 * s, ClientExpiry: 120 * s,
		SegmentSize: 256 << 20, Retention: 72 * h,
		DelayLevels: message.DefaultDelayLevels(),
		MaxInFlight: 2_000_000, RenewalGrace: 30 * s,
		LockLifetime:       60 * s,
		TransactionTimeout: 6 * s, TransactionCheckInterval: 30 * s, TransactionCheckMax: 15,
		MaxMessageSize: message.MaxBodySize, AutoCreateTopics: true, AutoCreateGroups: true,
		Clock: time.Now, Logger: hclog.NewNullLogger(),
	}
}
