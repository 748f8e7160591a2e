package grpcfront_test

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"crypto/md5"
	"fmt"
	"hash/crc32"
	"io"
	"strings"
	"testing"
	"time"

	v2 "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/keelmq/keelmq/client"
	. "github.com/keelmq/keelmq/internal/grpctest" //nolint:staticcheck // the tests are written in its terms
)

type system = v2.SystemProperties

func inGroup(group string) func(*system) {
	return func(s *system) { s.MessageType, s.MessageGroup = v2.MessageType_FIFO, &group }
}

func dueIn(delay time.Duration) func(*system) {
	return func(s *system) {
		s.MessageType, s.DeliveryTimestamp = v2.MessageType_DELAY, timestamppb.New(time.Now().Add(delay))
	}
}

func withPriority(priority int32) func(*system) {
	return func(s *system) { s.MessageType, s.Priority = v2.MessageType_PRIORITY, &priority }
}

func compressed[W io.WriteCloser](t *testing.T, newWriter func(io.Writer) W, text string) *v2.Message {
	var body bytes.Buffer
	w := newWriter(&body)
	_, err := io.WriteString(w, text)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return Message("t", body.String(), func(s *system) { s.BodyEncoding = v2.Encoding_GZIP })
}

func TestEitherProtocolReadsWhatTheOtherSent(t *testing.T) {
	r, text := startOne(t), strings.Repeat("héllo ", 50_000)
	mq := r.Cluster.Client()
	for _, m := range []*v2.Message{Message("t", text), compressed(t, zlib.NewWriter, text), compressed(t, gzip.NewWriter, text)} {
		s := m.SystemProperties
		s.Tag, s.Keys, s.BornHost, s.TraceContext = new("a"), []string{"k", "two words"}, "home", new("trace")
		m.UserProperties = map[string]string{"größe": "L"}
		require.Equal(t, s.MessageId, r.Send(m).MessageId)

		found, err := mq.MessagesByID(t.Context(), "t", s.MessageId)
		require.NoError(t, err)
		require.Len(t, found, 1)
		d := found[0]
		assert.Equal(t, []any{s.MessageId, "a", "L", true}, []any{d.ID, d.Tag, d.Property("größe"), text == string(d.Body)})
		assert.Equal(t, s.Keys, d.Keys())

		got := r.Receive(waiting("g", "t"), 1)[0]
		g := got.SystemProperties
		assert.Equal(t, []any{s.MessageId, "a", s.Keys, "home", "trace", true}, []any{g.MessageId, g.GetTag(), g.Keys, g.BornHost, g.GetTraceContext(), text == string(got.Body)})
		assert.Equal(t, m.UserProperties, got.UserProperties)
	}

	for _, codec := range []client.Compression{client.Zlib, client.LZ4, client.Zstd} {
		producer, err := mq.NewProducer(t.Context(), client.WithCompression(codec, 100))
		require.NoError(t, err)
		sent, err := producer.Send(t.Context(), client.Message{Topic: "t", Body: []byte(text), Tag: "b", Keys: []string{"x", "y"}, Properties: map[string]string{"p": "1"}})
		require.NoError(t, err)
		got := r.Receive(waiting("g", "t"), 1)[0]
		g := got.SystemProperties
		assert.Equal(t, []any{sent.ID, "b", []string{"x", "y"}, v2.Encoding_IDENTITY, true}, []any{g.MessageId, g.GetTag(), g.Keys, g.BodyEncoding, text == string(got.Body)})
		assert.Equal(t, map[string]string{"p": "1"}, got.UserProperties)
	}
}

func TestEachClientCanVerifyItsDigest(t *testing.T) {
	r := startOne(t)
	var batch []*v2.Message
	for i := range 32 { // some of whose checksums start with a zero
		batch = append(batch, Message("t", fmt.Sprint(i)))
	}
	RequireOK(t, r.TrySend(batch...).Status)
	for language, crcFormat := range map[string]string{"JAVA": "%X", "GO": "%X", "PYTHON": "%08X", "HTTP": "%d"} {
		r.Language = language
		for _, m := range r.Receive(waiting(language, "t"), len(batch)) {
			wanted := map[v2.DigestType]string{
				v2.DigestType_CRC32: fmt.Sprintf(crcFormat, crc32.ChecksumIEEE(m.Body)), v2.DigestType_MD5: fmt.Sprintf("%X", md5.Sum(m.Body)),
			}
			digest := m.SystemProperties.BodyDigest
			assert.Equal(t, wanted[digest.Type], digest.Checksum, language)
		}
	}
}

func TestRefusedSendsSayWhyAndStoreNothing(t *testing.T) {
	r := startOne(t)
	r.declare("fifo", "FIFO")
	r.declare("t", "MIXED")
	withProperty := func(name, value string) *v2.Message {
		m := Message("t", "x")
		m.UserProperties = map[string]string{name: value}
		return m
	}
	for _, test := range []struct {
		code     v2.Code
		messages []*v2.Message
	}{
		{v2.Code_BAD_REQUEST, nil},
		{v2.Code_BAD_REQUEST, []*v2.Message{Message("t", "x"), Message("other", "x")}},
		{v2.Code_BAD_REQUEST, []*v2.Message{Message("t", "x"), Message("t", "x", Transactional)}},
		{v2.Code_ILLEGAL_TOPIC, []*v2.Message{Message("no spaces", "x")}},
		{v2.Code_ILLEGAL_MESSAGE_ID, []*v2.Message{{Topic: Name("t"), Body: []byte("x")}}},
		{v2.Code_ILLEGAL_MESSAGE_TAG, []*v2.Message{Message("t", "x", func(s *system) { s.Tag = new("a||b") })}},
		{v2.Code_ILLEGAL_MESSAGE_KEY, []*v2.Message{Message("t", "x", func(s *system) { s.Keys = []string{"a\x02DELAY\x013"} })}},
		{v2.Code_ILLEGAL_MESSAGE_PROPERTY_KEY, []*v2.Message{withProperty("DELAY", "3")}},
		{v2.Code_ILLEGAL_MESSAGE_PROPERTY_KEY, []*v2.Message{withProperty("a", "\x02")}},
		{v2.Code_MESSAGE_PROPERTIES_TOO_LARGE, []*v2.Message{withProperty("a", strings.Repeat("x", 40_000))}},
		{v2.Code_MESSAGE_PROPERTIES_TOO_LARGE, []*v2.Message{Message("t", "x", func(s *system) { s.Keys = make([]string, 100_000) })}},
		{v2.Code_MESSAGE_BODY_EMPTY, []*v2.Message{Message("t", "")}},
		{v2.Code_MESSAGE_BODY_TOO_LARGE, []*v2.Message{Message("t", strings.Repeat("x", 4<<20+1))}},
		{v2.Code_MESSAGE_BODY_TOO_LARGE, []*v2.Message{Message("t", strings.Repeat("x", 5<<20))}},
		{v2.Code_MESSAGE_CORRUPTED, []*v2.Message{Message("t", "x", func(s *system) { s.BodyDigest = &v2.Digest{Type: v2.DigestType_CRC32, Checksum: "1"} })}},
		{v2.Code_MESSAGE_CORRUPTED, []*v2.Message{Message("t", "x", func(s *system) { s.BodyEncoding = v2.Encoding_GZIP })}},
		{v2.Code_ILLEGAL_DELIVERY_TIME, []*v2.Message{Message("t", "x", dueIn(400*24*time.Hour))}},
		{v2.Code_MESSAGE_PROPERTY_CONFLICT_WITH_TYPE, []*v2.Message{Message("fifo", "x")}},
		{v2.Code_MESSAGE_PROPERTY_CONFLICT_WITH_TYPE, []*v2.Message{Message("t", "x", inGroup(""))}},
		{v2.Code_MESSAGE_PROPERTY_CONFLICT_WITH_TYPE, []*v2.Message{Message("t", "x", withPriority(1))}},
		{v2.Code_NOT_IMPLEMENTED, []*v2.Message{Message("t", "x", func(s *system) { s.LiteTopic = new("l") })}},
	} {
		response := r.TrySend(test.messages...)
		assert.Equal(t, test.code, response.Status.Code, response.Status.Message)
		assert.Equal(t, test.code, response.Entries[0].Status.Code)
	}
	r.requireNothing("g", "t")
	r.requireNothing("g", "fifo")
	r.Send(Message("t", strings.Repeat("x", 4<<20)))
	require.Len(t, r.Receive(waiting("g", "t"), 1)[0].Body, 4<<20)
}

func TestDelayedMessagesWaitAndCanBeRecalled(t *testing.T) {
	r := startOne(t)
	late := r.Send(Message("t", "recalled", dueIn(time.Hour)))
	soon := Message("t", "due", dueIn(50*time.Millisecond))
	r.Send(soon)
	require.Equal(t, []string{"due"}, bodies(r.Receive(waiting("g", "t"), 1)))
	require.False(t, time.Now().Before(soon.SystemProperties.DeliveryTimestamp.AsTime()))

	recall := &v2.RecallMessageRequest{Topic: Name("t"), RecallHandle: late.RecallHandle}
	require.Equal(t, late.MessageId, r.Call(r.RecallMessage, recall).MessageId)
	require.Equal(t, v2.Code_NOT_FOUND, r.Call(r.RecallMessage, recall).Status.Code)
}

func TestPrioritiesGoFirst(t *testing.T) {
	r := startOne(t)
	r.declare("t", "PRIORITY")
	for _, priority := range []int32{0, 3, 1} {
		r.Send(Message("t", fmt.Sprint(priority), withPriority(priority)))
	}
	got := r.Receive(waiting("g", "t"), 3)
	require.Equal(t, []string{"3", "1", "0"}, bodies(got))
	require.EqualValues(t, 3, got[0].SystemProperties.GetPriority())
}
