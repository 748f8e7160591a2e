package client

import (
	"crypto/rand"
	"encoding/binary"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// Properties that clients act on, beyond those in package remoting.
const (
	propertyOrderKey      = "__SHARDINGKEY"
	propertyGoOrderKey    = "SHARDING_KEY"
	propertyRetryTopic    = "RETRY_TOPIC"
	propertyProducerGroup = "PGROUP"
	propertyCorrelation   = "CORRELATION_ID"
	propertyReplyTo       = "REPLY_TO_CLIENT"
	propertyTTL           = "TTL"
	propertyType          = "MSG_TYPE"
)

// MaxBodySize is the largest body that a broker takes by default, and LargestBodySize
// the largest that one can be set to take.
const (
	MaxBodySize     = message.MaxBodySize
	LargestBodySize = message.LargestBodySize
)

// maxProperties leaves room for the ID and for what brokers add on the way.
const maxProperties = message.MaxPropertiesSize - 1024

// Queue identifies one queue of a topic, by BrokerName, QueueID and Topic.
type Queue = remoting.Queue

// Message is a message to send. Only Topic and Body are required. A producer
// copies it, so the caller may reuse its parts once the call returns.
type Message struct {
	Topic string
	// Body has from 1 byte up to the broker's limit: see MaxBodySize.
	Body []byte
	// Tag is what [WithTags] filters on.
	Tag string
	// Keys are words by which an operator can look the message up.
	Keys []string
	// OrderKey sends all messages that share it to one queue, in the order sent.
	// Without it, messages are spread over the queues.
	OrderKey string
	// Properties are the application's own, and what [WithSQL] filters on.
	Properties map[string]string

	// At most one of the next three may be set.

	// Delay holds the message back for this long, by the broker's clock.
	Delay time.Duration
	// DeliverAt holds the message back until this time.
	DeliverAt time.Time
	// DelayLevel is one of RocketMQ's fixed delays, 1 (1 s) to 18 (2 h), and the
	// only kind that RocketMQ 4 knows.
	DelayLevel int
}

// Receipt says where a message was stored.
type Receipt struct {
	// ID is the message's ID, which consumers see too.
	ID    string
	Queue Queue
	// Offset is the place in Queue. A delayed or transactional message gets its
	// own only when it is released.
	Offset int64
	// OffsetID is RocketMQ's offset message ID: the place in the broker's log.
	OffsetID string
	// RecallHandle is set if [Producer.Recall] can withdraw the message.
	RecallHandle string
}

func (m *Message) delays() (count int) {
	for _, set := range [...]bool{m.Delay != 0, !m.DeliverAt.IsZero(), m.DelayLevel != 0} {
		if set {
			count++
		}
	}
	return count
}

// isText reports whether s survives as a property, in a JSON header too.
func isText(s string) bool { return message.IsPropertyText(s) && utf8.ValidString(s) }

func isReserved(name string) bool {
	switch name {
	case message.PropertyTags, message.PropertyKeys, message.PropertyUniqueKey, message.PropertyTransaction,
		message.PropertyDelayLevel, message.PropertyTimerDelaySec, message.PropertyTimerDelayMs, message.PropertyTimerDeliverMs,
		propertyOrderKey, propertyProducerGroup, propertyRetryTopic:
		return true
	}
	return false
}

func (m *Message) check() error {
	const notText = "is not UTF-8, or holds the byte 0x01 or 0x02"
	switch {
	case len(m.Body) == 0 || len(m.Body) > LargestBodySize:
		return invalid("the body has %d bytes, and must have 1 to %d", len(m.Body), LargestBodySize)
	case !isText(m.Tag) || !isText(m.OrderKey):
		return invalid("the tag or the order key %s", notText)
	case m.Tag != strings.TrimSpace(m.Tag) || strings.Contains(m.Tag, "||"):
		return invalid("no filter could match tag %q: it holds || or has a space at an end", m.Tag)
	case m.delays() > 1:
		return invalid("only one of Delay, DeliverAt and DelayLevel may be set")
	case m.Delay < 0 || m.DelayLevel < 0:
		return invalid("the delay is negative")
	}
	for _, key := range m.Keys {
		if key == "" || strings.Contains(key, " ") || !isText(key) {
			return invalid("key %.60q is empty, holds a space, %s", key, notText)
		}
	}
	for name, value := range m.Properties {
		if name == "" || !isText(name) || !isText(value) {
			return invalid("property %.60q has no name, %s", name, notText)
		}
		if isReserved(name) {
			return invalid("property %s is reserved", name)
		}
	}
	return nil
}

func appendProperty(dst []byte, name, value string) []byte {
	if value == "" {
		return dst
	}
	return append(append(append(append(dst, name...), 1), value...), 2)
}

func (m *Message) appendProperties(dst []byte) []byte {
	dst = appendProperty(dst, message.PropertyTags, m.Tag)
	dst = appendProperty(dst, message.PropertyKeys, strings.Join(m.Keys, " "))
	dst = appendProperty(dst, propertyOrderKey, m.OrderKey)
	for name, value := range m.Properties {
		dst = appendProperty(dst, name, value)
	}
	switch {
	case m.Delay > 0:
		dst = appendProperty(dst, message.PropertyTimerDelayMs, strconv.FormatInt(m.Delay.Milliseconds(), 10))
	case !m.DeliverAt.IsZero():
		dst = appendProperty(dst, message.PropertyTimerDeliverMs, strconv.FormatInt(m.DeliverAt.UnixMilli(), 10))
	case m.DelayLevel > 0:
		dst = appendProperty(dst, message.PropertyDelayLevel, strconv.Itoa(m.DelayLevel))
	}
	return dst
}

const idLength = 32

// idSource makes message IDs in the layout from which RocketMQ's tools read the
// time: 10 bytes that name the sender, milliseconds into the month, a counter.
type idSource struct {
	raw        [idLength / 2]byte
	month, end time.Time
	counter    uint16
}

func (s *idSource) append(dst []byte, now time.Time) []byte {
	if !now.Before(s.end) {
		s.month = time.Date(now.Year(), now.Month(), 1, 0, 0, 0, 0, now.Location())
		s.end = s.month.AddDate(0, 1, 0)
		rand.Read(s.raw[:10])
		// Tools first try an ID as host, port and position. This is no port, so they dial nothing.
		s.raw[4] |= 0x80
	}
	s.counter++
	binary.BigEndian.PutUint32(s.raw[10:], uint32(now.Sub(s.month).Milliseconds()))
	binary.BigEndian.PutUint16(s.raw[14:], s.counter)
	const digits = "0123456789ABCDEF"
	for _, b := range s.raw {
		dst = append(dst, digits[b>>4], digits[b&0xF])
	}
	return dst
}
