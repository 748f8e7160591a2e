package remotingfront_test

import (
	"bytes"
	"compress/zlib"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

func deflated(t *testing.T, body []byte) []byte {
	var out bytes.Buffer
	w := zlib.NewWriter(&out)
	_, err := w.Write(body)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return out.Bytes()
}

func TestWhatCannotBeReadBackIsRefused(t *testing.T) {
	c := startCluster(t, 1)
	k := c.dial(c.leader())
	text := []byte("text")
	whole := deflated(t, bytes.Repeat(text, 100))
	for _, m := range []struct {
		reason     string
		body       []byte
		sysFlag    int
		properties message.Properties
		reconsumed int
	}{
		{reason: "empty"},
		{reason: "empty", body: deflated(t, nil), sysFlag: message.SysCompressed},
		{reason: "not zlib", body: text, sysFlag: message.SysCompressed},
		{reason: "cannot be expanded", body: whole[:len(whole)-2], sysFlag: message.SysCompressed},
		{reason: "LZ4", body: whole, sysFlag: message.SysCompressed | message.SysCodecLZ4},
		{reason: "Zstandard", body: whole, sysFlag: message.SysCompressed | message.SysCodecZstd},
		{reason: "codec 0x400", body: whole, sysFlag: message.SysCompressed | 0x400},
		{reason: "bits 0x80", body: text, sysFlag: 0x80},
		{reason: "TRAN_MSG", body: text, sysFlag: message.SysPrepared},
		{reason: "rolled back", body: text, sysFlag: message.SysRollback},
		{reason: "negative", body: text, reconsumed: -1},
		{reason: "malformed", body: text, properties: "a\x01one\x02two\x02"},
		{reason: "malformed", body: text, properties: "a\x01one\x01two"},
		{reason: "malformed", body: text, properties: "\x01nameless"},
		{reason: "light message queues", body: text, properties: "INNER_MULTI_DISPATCH\x01%LMQ%a"},
		{reason: "recall handle", body: text, properties: "TIMER_DEL_UNIQKEY\x01k"},
	} {
		header := []any{"a", "p", "b", ordersTopic, "e", 0, "f", m.sysFlag, "g", 0, "h", 0, "j", m.reconsumed}
		neighbour := message.BatchItem{Body: whole}
		item := message.BatchItem{Body: m.body, Properties: m.properties}
		for code, body := range map[remoting.Code][]byte{
			remoting.SendMessageV2: m.body, remoting.SendReplyMessageV2: m.body, remoting.SendBatchMessage: item.Append(neighbour.Append(nil)),
		} {
			header := slices.Clone(header)
			if code != remoting.SendBatchMessage {
				header = append(header, "i", m.properties)
			}
			reply := k.call(code, body, header...)
			assert.Equal(t, remoting.MessageIllegal, reply.Code, "request %d: %s", code, m.reason)
			assert.Contains(t, reply.Remark, m.reason, "request %d", code)
		}
	}
	binary := message.BatchItem{Body: text, Properties: "a\x01\xff"}
	assert.Contains(t, k.call(remoting.SendBatchMessage, binary.Append(nil), sendFields(ordersTopic)...).Remark, "UTF-8")
	bomb := message.BatchItem{Body: deflated(t, make([]byte, 1<<20))}
	assert.Contains(t, k.call(remoting.SendBatchMessage, bytes.Repeat(bomb.Append(nil), 1000),
		"a", "p", "b", ordersTopic, "e", 0, "f", message.SysCompressed, "g", 0, "h", 0).Remark, "batch expands to more than")
	require.Empty(t, k.read(ordersTopic))

	k.must(remoting.SendMessageV2, whole, "a", "p", "b", ordersTopic, "e", 0, "f", message.SysCompressed, "g", 0, "h", 0, "i", "KEYS\x01\x02", "j", math.MaxInt32)
	k.sendBack(k.holds(ordersTopic, string(whole))[0].Position, 0)
	require.EqualValues(t, math.MaxInt32, k.holds(message.DeadLetterPrefix+shopGroup, string(whole))[0].ReconsumeTimes)
}

// Clients show a message's unique key as its transaction ID if it has TRAN_MSG.
func TestACommittedMessageKeepsItsTransactionID(t *testing.T) {
	c := startCluster(t, 1)
	k, retries := c.dial(c.leader()), message.RetryTopicPrefix+shopGroup
	k.decide(k.half("paid", "UNIQ_KEY=id"), message.SysCommit)
	committed := k.holds(ordersTopic, "paid")[0]
	k.sendBack(committed.Position, 1)
	c.pass(oneDay)
	k.holds(retries, "paid")
	// A client whose send-back fails sends the copy itself, and older ones leave the mark on.
	k.must(remoting.SendMessageV2, committed.Body, "a", "CLIENT_INNER_PRODUCER", "b", retries, "e", 0, "f", message.SysPrepared, "g", 0, "h", 0, "i", committed.Properties, "j", 1)
	for _, record := range append(k.holds(retries, "paid", "paid"), committed) {
		require.Equal(t, "true", record.Properties.Get(message.PropertyTransaction))
		require.Equal(t, "id", record.Properties.Get(message.PropertyUniqueKey))
	}
}
