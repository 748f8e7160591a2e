package client

import (
	"cmp"
	"math"
	"time"

	"github.com/keelmq/keelmq/message"
)

// ConsumerOption configures a [Consumer].
type ConsumerOption func(*consumerConfig)

type consumerConfig struct {
	topics         []Subscription // the first is the constructor's topic
	start          Position
	concurrency    int
	ordered        bool
	broadcast      bool
	roundRobin     bool
	untilEnd       bool
	pop            bool
	invisible      time.Duration
	maxRetries     *int
	retryLevel     int
	prefetch       int
	commitInterval time.Duration
	drainTimeout   time.Duration
}

// WithTags receives only messages with one of these tags, as in "paid || refunded".
func WithTags(tags string) ConsumerOption { return func(c *consumerConfig) { c.topics[0].Tags = tags } }

// WithSQL receives only messages whose properties meet an SQL92 condition.
func WithSQL(condition string) ConsumerOption {
	return func(c *consumerConfig) { c.topics[0].SQL = condition }
}

// WithSubscription adds a further topic. All members of a group must have the
// same topics and filters.
func WithSubscription(s Subscription) ConsumerOption {
	return func(c *consumerConfig) { c.topics = append(c.topics, s) }
}

// WithStart sets where to begin in a queue for which the group has no offset.
// The default is [Earliest].
func WithStart(p Position) ConsumerOption { return func(c *consumerConfig) { c.start = p } }

// WithConcurrency sets how many handlers [Consumer.Run] runs at once. The default is 16.
func WithConcurrency(n int) ConsumerOption { return func(c *consumerConfig) { c.concurrency = n } }

// WithOrder hands out one message of a queue at a time, and retries a failed one
// in place. In a group, it also locks each queue at the broker.
func WithOrder() ConsumerOption { return func(c *consumerConfig) { c.ordered = true } }

// WithBroadcast gives every member of the group every message. Offsets are kept
// in memory only, so each new consumer begins at [WithStart].
func WithBroadcast() ConsumerOption { return func(c *consumerConfig) { c.broadcast = true } }

// WithPop makes the group share each topic message by message, and not queue by queue. So more members
// than queues all get work, and a stuck handler holds up only its own message. With [WithOrder], order
// holds for each OrderKey. The group's settings give the number of retries and the waits between them.
// All members of a group must agree on it.
func WithPop() ConsumerOption { return func(c *consumerConfig) { c.pop = true } }

// WithInvisibleTime sets how long the messages of a [WithPop] consumer that has crashed stay hidden from the
// rest of the group. A live one renews it until they are settled. It is from 1 s to 12 h, and by default 30 s.
func WithInvisibleTime(d time.Duration) ConsumerOption {
	return func(c *consumerConfig) { c.invisible = d }
}

// WithRoundRobin deals queues to the members in turn, and not in runs as by
// default. All members of a group must agree on it.
func WithRoundRobin() ConsumerOption { return func(c *consumerConfig) { c.roundRobin = true } }

// WithStopAtEnd ends Run and Messages once the messages that each queue held
// when the consumer took it are finished.
func WithStopAtEnd() ConsumerOption { return func(c *consumerConfig) { c.untilEnd = true } }

// WithMaxRetries sets how often a failed message is retried before it becomes a
// dead letter. The default is 16, and with [WithOrder] there is no limit.
func WithMaxRetries(n int) ConsumerOption { return func(c *consumerConfig) { c.maxRetries = &n } }

// WithRetryLevel fixes the wait before each of a group's retries at a delay
// level, from 1 (1 s). By default it grows from 10 s to 2 h.
func WithRetryLevel(level int) ConsumerOption {
	return func(c *consumerConfig) { c.retryLevel = level }
}

// WithPrefetch bounds the bytes that are fetched and not yet finished. Each queue
// may pass its share by one pull, which asks for that share but for at least
// 16 KiB. The default is 16 MiB.
func WithPrefetch(bytes int) ConsumerOption { return func(c *consumerConfig) { c.prefetch = bytes } }

// WithCommitInterval sets how often progress is stored. The default is 1 s.
func WithCommitInterval(d time.Duration) ConsumerOption {
	return func(c *consumerConfig) { c.commitInterval = d }
}

// WithDrainTimeout sets how long Close, or a queue's move to another member,
// waits for messages in progress. The default is 30 s.
func WithDrainTimeout(d time.Duration) ConsumerOption {
	return func(c *consumerConfig) { c.drainTimeout = d }
}

func newConsumerConfig(topic string, options []ConsumerOption) (consumerConfig, error) {
	c := consumerConfig{
		topics: []Subscription{{Topic: topic}}, concurrency: 16, prefetch: 16 << 20,
		commitInterval: time.Second, drainTimeout: 30 * time.Second,
	}
	for _, option := range options {
		option(&c)
	}
	switch {
	case c.concurrency < 1 || c.prefetch < 1:
		return c, invalid("the concurrency and the prefetch must be at least 1")
	case c.commitInterval <= 0 || c.drainTimeout <= 0:
		return c, invalid("the commit interval and the drain timeout must be above 0")
	case c.retryLimit() < 0 || c.retryLevel < 0:
		return c, invalid("the number of retries and the retry level must not be negative")
	case c.pop:
		c.invisible = cmp.Or(c.invisible, 30*time.Second)
		return c, c.checkPop()
	case c.invisible != 0:
		return c, invalid("WithInvisibleTime needs WithPop: no other consumer hides messages")
	}
	return c, nil
}

func (c *consumerConfig) checkPop() error {
	switch {
	case c.broadcast:
		return invalid("WithPop gives each message to one member, so it cannot go with WithBroadcast")
	case c.roundRobin:
		return invalid("WithPop deals out no queues, so it cannot go with WithRoundRobin")
	case c.untilEnd:
		return invalid("WithPop cannot go with WithStopAtEnd: a message that another member holds may return at any time")
	case c.invisible < time.Second || c.invisible > message.MaxInvisibleTime:
		return invalid("the invisible time must be from 1s to %v", message.MaxInvisibleTime)
	}
	return nil
}

// renewalInterval leaves most of the invisible time for a renewal to get through a failover.
func (c *consumerConfig) renewalInterval() time.Duration { return c.invisible / 3 }

func (c *consumerConfig) retryLimit() int {
	switch {
	case c.maxRetries != nil:
		return min(*c.maxRetries, math.MaxInt32)
	case c.ordered:
		return math.MaxInt32
	}
	return 16
}
