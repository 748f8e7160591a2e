package remoting

import (
	"bytes"
	"encoding/json"
	"flag"
	"io"
	"net/netip"
	"os"
	"runtime"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/keelmq/keelmq/message"
)

func TestMain(m *testing.M) {
	// A fixed seed, unless the command line gives another.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

var commands = rapid.Custom(func(t *rapid.T) *Command {
	c := &Command{
		Code: Code(rapid.Int16Min(0).Draw(t, "code")), Version: int32(rapid.Int16().Draw(t, "version")),
		Opaque: rapid.Int32().Draw(t, "opaque"), Flag: rapid.Int32().Draw(t, "flag"), Language: Language(rapid.IntRange(0, 13).Draw(t, "language")),
		Binary: rapid.Bool().Draw(t, "binary"), Remark: rapid.String().Draw(t, "remark"),
		Body: bytes.Repeat([]byte{7}, rapid.IntRange(0, 9000).Draw(t, "body")),
	}
	for range rapid.IntRange(0, 20).Draw(t, "fields") {
		c.Fields = append(c.Fields, Field{rapid.String().Draw(t, "key"), rapid.String().Draw(t, "value")})
	}
	return c
})

func TestFramesRoundTripHoweverTheyAreSplit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.SliceOfN(commands, 1, 5).Draw(t, "commands")
		var stream []byte
		for _, c := range want {
			start := len(stream)
			if stream = AppendFrame(stream, c); !c.Binary {
				require.True(t, json.Valid(stream[start+8:len(stream)-len(c.Body)]))
			}
		}
		split := rapid.SampledFrom([]func(io.Reader) io.Reader{iotest.OneByteReader, iotest.HalfReader, iotest.DataErrReader}).Draw(t, "split")
		reader := NewReader(split(bytes.NewReader(stream)))
		var got []*Command
		for range want {
			c, err := reader.Read()
			require.NoError(t, err)
			got = append(got, c)
		}
		require.Equal(t, want, got, "earlier commands must survive later reads")
		_, err := reader.Read()
		require.ErrorIs(t, err, io.EOF)
	})
}

func TestSpoiledInputIsAnErrorOrAValueButNeverAPanic(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		spoil := func(b []byte) []byte {
			b[rapid.IntRange(0, min(len(b), 200)-1).Draw(t, "at")] = rapid.Byte().Draw(t, "byte")
			return b[:rapid.IntRange(0, len(b)).Draw(t, "length")]
		}
		frame := AppendFrame(nil, commands.Draw(t, "command"))
		if c, err := NewReader(bytes.NewReader(spoil(frame))).Read(); err == nil {
			require.Less(t, len(c.Body), len(frame))
		}
		record := spoil(records.Draw(t, "record").Append(nil))
		var decoded message.Record
		if rest, err := decoded.Decode(record); err == nil {
			require.Empty(t, rest)
		}
		item := spoil((&message.BatchItem{Body: []byte("body"), Properties: "a\x01b"}).Append(nil))
		if rest, err := new(message.BatchItem).Decode(item); err == nil {
			require.Empty(t, rest)
		}
	})
}

func TestALengthFieldReservesNoMemory(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := NewReader(bytes.NewReader(be.AppendUint32(be.AppendUint32(nil, MaxFrameSize), 2))).Read()
	runtime.ReadMemStats(&after)
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(1<<20))
}

func TestJSONHeaderAsClientsWriteIt(t *testing.T) {
	header := `{"code":310,"extFields":{"e":3,"i":"TAGS\u0001\ud83d\ude00\u0002","n":null},"flag":0,"language":"KOTLIN","opaque":-7,"serializeTypeCurrentRPC":"JSON"}`
	var c Command
	require.NoError(t, decodeJSONHeader([]byte(header), &c))
	require.Equal(t, Command{Code: 310, Opaque: -7, Language: LanguageOther, Fields: Fields{{"e", "3"}, {"i", "TAGS\x01😀\x02"}}}, c)
	// A code that a binary header would cut down to another must not get that far.
	require.ErrorIs(t, decodeJSONHeader([]byte(`{"code":65546}`), &c), message.ErrMalformed)
}

var hosts = rapid.SampledFrom([]netip.AddrPort{netip.MustParseAddrPort("10.1.2.3:10911"), netip.MustParseAddrPort("[fd00::1]:65535")})

var records = rapid.Custom(func(t *rapid.T) *message.Record {
	return &message.Record{
		Topic: rapid.StringMatching(`\w{1,127}`).Draw(t, "topic"), QueueID: rapid.Int32().Draw(t, "queue"), Flag: rapid.Int32().Draw(t, "flag"),
		SysFlag: rapid.SampledFrom([]int32{0, message.SysCompressed | message.SysCodecZstd}).Draw(t, "sysFlag"), BornTime: rapid.Int64().Draw(t, "born"),
		BornHost: hosts.Draw(t, "bornHost"), StoreHost: hosts.Draw(t, "storeHost"), ReconsumeTimes: rapid.Int32().Draw(t, "times"),
		Body: rapid.SliceOfN(rapid.Byte(), 1, 50).Draw(t, "body"), Properties: message.Properties(rapid.String().Draw(t, "properties")),
	}
})

func TestFillingInAnEncodedRecordEqualsEncodingItFilled(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := records.Draw(t, "record")
		encoded := want.Append(nil)
		require.Len(t, encoded, want.Size())
		want.StoreHost, want.StoreTime, want.QueueOffset, want.Position = hosts.Draw(t, "host"), 1, 2, 3
		message.SetStoreTime(encoded, 1)
		encoded = message.AppendWithStoreHost(nil, encoded, want.StoreHost)
		message.SetOffsetAndPosition(encoded, 2, 3)
		require.Equal(t, want.Append(nil), encoded)

		var got message.Record
		_, err := got.Decode(encoded)
		require.NoError(t, err)
		got.SysFlag &^= 0x30 // the bits of IPv6 hosts
		require.Equal(t, *want, got)

		host, position, err := message.ParseMessageID(string(message.AppendMessageID(nil, want.StoreHost, want.BornTime)))
		require.NoError(t, err)
		require.Equal(t, want.StoreHost, host)
		require.Equal(t, want.BornTime, position)
	})
}

func TestProperties(t *testing.T) {
	p := message.Properties("a\x011\x02junk\x02b\x012").With("a", "3")
	require.Equal(t, "3", p.Get("a"))
	require.Equal(t, message.Properties("b\x012\x02"), p.Without("a"))
}

func TestJavaMapKeys(t *testing.T) {
	var info ClusterInfo
	require.NoError(t, Unmarshal([]byte(`{"brokerAddrTable":{"b":{"brokerAddrs":{0:"h:1", 12 :"{1:"}}},"clusterAddrTable":{"c":["b"]}}`), &info))
	require.Equal(t, map[int64]string{0: "h:1", 12: "{1:"}, info.Brokers["b"].Addrs)

	table := QueueTable[QueueRange]{{"b", 0, "t}"}: {Max: 5}, {"b", 1, "t}"}: {Max: 7}}
	var stats TopicStats
	require.NoError(t, Unmarshal(MarshalOffsetTable(table), &stats))
	require.Equal(t, table, stats.Queues)
	require.Equal(t, `{"offsetTable":{{"brokerName":"b","queueId":0,"topic":"t"}:5}}`, string(MarshalOffsetTable(QueueTable[int64]{{"b", 0, "t"}: 5})))
}
