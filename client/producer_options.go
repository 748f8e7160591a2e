package client

import (
	"context"
	"time"

	"github.com/keelmq/keelmq/message"
)

// maxSendTimeout keeps retries well inside the 15 minutes for which keelmq
// remembers a request.
const maxSendTimeout = 10 * time.Minute

// ProducerOption configures a [Producer].
type ProducerOption func(*producerConfig)

type producerConfig struct {
	group       string
	sendTimeout time.Duration
	bufferSize  int
	batchSize   int
	codec       Compression
	codecFrom   int
	checkBack   func(context.Context, *Delivery) Decision
}

const defaultProducerGroup = "keelmq_producer"

// WithSendTimeout sets how long a message is retried before it fails. The
// default is one minute, and the limit ten.
func WithSendTimeout(d time.Duration) ProducerOption {
	return func(c *producerConfig) { c.sendTimeout = d }
}

// WithBufferSize bounds the bytes of messages that await their acknowledgement.
// Sends block while it is full. The default is 32 MiB.
func WithBufferSize(bytes int) ProducerOption {
	return func(c *producerConfig) { c.bufferSize = bytes }
}

// WithBatchSize bounds the bytes that share one request. The default is 256 KiB;
// 0 turns batching off. A batch never waits to fill: it is what arrived for a
// queue while the request before it was in flight.
func WithBatchSize(bytes int) ProducerOption {
	return func(c *producerConfig) { c.batchSize = bytes }
}

// WithCompression compresses bodies of at least minSize bytes. It is off by default.
func WithCompression(codec Compression, minSize int) ProducerOption {
	return func(c *producerConfig) { c.codec, c.codecFrom = codec, minSize }
}

// WithTransactions enables [Producer.Transact]. When a transaction stays
// undecided, the broker calls check on any live producer of the group, so check
// must answer from the application's database and not from memory. It may run
// concurrently, and a panic counts as [Undecided].
func WithTransactions(group string, check func(ctx context.Context, half *Delivery) Decision) ProducerOption {
	return func(c *producerConfig) { c.group, c.checkBack = group, check }
}

func newProducerConfig(options []ProducerOption) (producerConfig, error) {
	c := producerConfig{group: defaultProducerGroup, sendTimeout: time.Minute, bufferSize: 32 << 20, batchSize: 256 << 10}
	for _, option := range options {
		option(&c)
	}
	switch {
	case c.sendTimeout <= 0 || c.sendTimeout > maxSendTimeout:
		return c, invalid("the send timeout must be above 0 and at most %v", maxSendTimeout)
	case c.bufferSize <= 0:
		return c, invalid("the buffer size must be above 0")
	case c.batchSize < 0 || c.batchSize > MaxBodySize:
		return c, invalid("the batch size must be 0 to %d", MaxBodySize)
	case c.codec != NoCompression && c.codec != Zlib && c.codec != LZ4 && c.codec != Zstd:
		return c, invalid("unknown compression %d", c.codec)
	case (c.checkBack == nil) != (c.group == defaultProducerGroup):
		return c, invalid("transactions need a group of their own and a check function")
	}
	return c, invalidName(message.CheckGroup(c.group))
}
