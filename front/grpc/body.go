package grpcfront

import (
	"bytes"
	"crypto/md5"
	"crypto/sha1"
	"fmt"
	"hash/crc32"
	"io"
	"strconv"
	"strings"

	v2 "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
	"github.com/klauspost/compress/gzip"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/keelmq/keelmq/internal/admission"
	"github.com/keelmq/keelmq/message"
)

// storedBody returns the body of a message that is sent, and the flags of its compression.
// Early clients compress with zlib or with gzip, and call both GZIP. Remoting clients know only the first.
func storedBody(m *v2.Message, limit int64) (body []byte, sysFlag int32, err error) {
	switch {
	case !matchesDigest(m.Body, m.SystemProperties.BodyDigest):
		return nil, 0, refuse(v2.Code_MESSAGE_CORRUPTED, "the body does not match its digest")
	case m.SystemProperties.BodyEncoding != v2.Encoding_GZIP:
		return m.Body, 0, nil
	case message.CheckCodec(m.Body, message.SysCodecZlib) == nil:
		return m.Body, message.SysCompressed | message.SysCodecZlib, nil
	}
	reader, err := gzip.NewReader(bytes.NewReader(m.Body))
	if err == nil {
		body, err = io.ReadAll(io.LimitReader(reader, limit+1))
	}
	if err != nil {
		return nil, 0, refuse(v2.Code_MESSAGE_CORRUPTED, "the body is marked as compressed, but cannot be expanded: %v", err)
	}
	return body, 0, nil
}

// matchesDigest takes each client's way of writing a checksum, and a missing one.
func matchesDigest(body []byte, digest *v2.Digest) bool {
	given := digest.GetChecksum()
	switch digest.GetType() {
	case v2.DigestType_CRC32:
		sum := uint64(crc32.ChecksumIEEE(body))
		hex, err := strconv.ParseUint(given, 16, 32)
		return err == nil && hex == sum || given == strconv.FormatUint(sum, 10)
	case v2.DigestType_MD5:
		return strings.EqualFold(given, fmt.Sprintf("%x", md5.Sum(body)))
	case v2.DigestType_SHA1:
		return strings.EqualFold(given, fmt.Sprintf("%x", sha1.Sum(body)))
	}
	return true
}

// digestFor prefers CRC32, which is many times faster. But Node writes that in decimal, and clients
// disagree about leading zeros, while all write MD5 alike.
func digestFor(client language, body []byte) *v2.Digest {
	if client == java || client == golang || client == python {
		if sum := crc32.ChecksumIEEE(body); sum >= 1<<28 {
			return &v2.Digest{Type: v2.DigestType_CRC32, Checksum: strings.ToUpper(strconv.FormatUint(uint64(sum), 16))}
		}
	}
	return &v2.Digest{Type: v2.DigestType_MD5, Checksum: fmt.Sprintf("%X", md5.Sum(body))}
}

// writeMessage writes the response that wrap makes of a stored message. A compressed body is
// expanded, since no gRPC client knows all of remoting's codecs, and Node knows none.
func (c *call) writeMessage(record *message.Record, namespace string, client language, wrap func(*v2.Message) proto.Message) error {
	var pool mem.BufferPool = &c.conn.outbox
	if record.SysFlag&message.SysCompressed != 0 {
		expansions := c.conn.front.expansions
		if err := expansions.Acquire(c.ctx, admission.LargestDecoder); err != nil {
			return err
		}
		var expanded bytes.Buffer
		if _, err := message.Expand(&expanded, record.Body, record.SysFlag); err == nil { // only format 1 took others, which go as they are
			record.Body = expanded.Bytes()
		}
		kept := min(int64(len(record.Body)), admission.LargestDecoder)
		pool = c.conn.adopt(kept)
		expansions.Release(admission.LargestDecoder - kept)
	}
	return c.stream.SendMsg(encodeInto(pool, wrap(c.messageOf(record, namespace, client))))
}

func (c *call) messageOf(record *message.Record, namespace string, client language) *v2.Message {
	system := &v2.SystemProperties{
		BodyDigest: digestFor(client, record.Body), BodyEncoding: v2.Encoding_IDENTITY,
		BornTimestamp: timestampOf(record.BornTime), StoreTimestamp: timestampOf(record.StoreTime), StoreHost: c.conn.storeHost,
		QueueId: record.QueueID, QueueOffset: &record.QueueOffset,
	}
	m := &v2.Message{Topic: &v2.Resource{ResourceNamespace: namespace, Name: record.Topic}, SystemProperties: system, Body: record.Body}
	readProperties(m, record.Properties)
	system.MessageType = typeOf(system)
	if system.MessageId == "" {
		system.MessageId = string(message.AppendMessageID(nil, c.conn.local, record.Position))
	}
	if system.BornHost == "" {
		system.BornHost = record.BornHost.String()
	}
	if strings.HasPrefix(record.Topic, message.DeadLetterPrefix) {
		origin := strings.ToValidUTF8(record.Properties.Get(message.PropertyRetryTopic), "?")
		system.DeadLetterQueue = &v2.DeadLetterQueue{Topic: origin, MessageId: system.MessageId}
	}
	return m
}
