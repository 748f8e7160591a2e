package remoting

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/fuzztest"
	"github.com/keelmq/keelmq/message"
)

func readAllFrames(src io.Reader) (commands []*Command) {
	for reader := NewReader(src); ; {
		c, err := reader.Read()
		if err != nil {
			return commands
		}
		commands = append(commands, c.Clone())
	}
}

func isText(c *Command) bool {
	return utf8.ValidString(c.Remark) && !slices.ContainsFunc(c.Fields, func(f Field) bool { return !utf8.ValidString(f.Key) || !utf8.ValidString(f.Value) })
}

// FuzzFrames takes its input as a stream, and as a header of each form with true lengths before it.
func FuzzFrames(f *testing.F) {
	for _, binary := range []bool{false, true} {
		c := NewCommand(Heartbeat, Text("topic", "orders"), Text("i", "KEYS\x01é \"q\"\x02"), Number("queueId", 3)).WithBody([]byte("body"))
		c.Binary, c.Remark, c.Opaque = binary, "a remark", -7
		frame := AppendFrame(nil, c)
		f.Add(AppendFrame(frame, OK()))
		f.Add(frame[8 : len(frame)-len(c.Body)])
	}
	f.Add([]byte(`{"code":10,"extFields":{"a":1,"b":null,"c":[true,{"d":"\ud83d\ude00"}]},"language":"CPP"}`))
	f.Add(be.AppendUint64(nil, MaxFrameSize<<32|2))
	f.Fuzz(func(t *testing.T, data []byte) {
		framed := func(form int) []byte {
			return append(be.AppendUint32(be.AppendUint32(nil, uint32(4+len(data))), uint32(form<<24|len(data))), data...)
		}
		for _, stream := range [][]byte{data, framed(formJSON), framed(formBinary)} {
			var commands []*Command
			fuzztest.Bounded(t, len(stream), 0, func() { commands = readAllFrames(bytes.NewReader(stream)) })
			require.Equal(t, commands, readAllFrames(iotest.OneByteReader(bytes.NewReader(stream))), "however the bytes arrive")
			for _, c := range commands {
				require.LessOrEqual(t, len(c.Fields), MaxFields)
				// JSON cannot carry other bytes than text, and its escapes can pass the limit.
				if frame := AppendFrame(nil, c); c.Binary || isText(c) && len(frame) <= MaxHeaderSize {
					require.Equal(t, []*Command{c}, readAllFrames(bytes.NewReader(frame)))
				}
			}
		}
	})
}

// FuzzRecords takes its input as a record, as an item of a batch, and as a message ID.
func FuzzRecords(f *testing.F) {
	v4, v6 := netip.MustParseAddrPort("192.0.2.1:10911"), netip.MustParseAddrPort("[2001:db8::1]:10911")
	properties := message.Properties("").With(message.PropertyTags, "paid")
	for _, host := range []netip.AddrPort{v4, v6} {
		f.Add((&message.Record{Topic: "orders", BornHost: host, StoreHost: v4, Body: []byte("body"), Properties: properties}).Append(nil))
		f.Add(message.AppendMessageID(nil, host, 1<<40))
	}
	f.Add((&message.BatchItem{Flag: 1, Body: []byte("body"), Properties: properties}).Append(nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		if host, position, err := message.ParseMessageID(string(data)); err == nil {
			hostAgain, positionAgain, err := message.ParseMessageID(string(message.AppendMessageID(nil, host, position)))
			require.NoError(t, err)
			require.Equal(t, []any{host.Addr().Unmap(), host.Port(), position}, []any{hostAgain.Addr(), hostAgain.Port(), positionAgain})
		}
		checkBatchItem(t, data)
		checkRecord(t, data)
		if len(data) >= 4 {
			sized := append(be.AppendUint32(nil, uint32(len(data))), data[4:]...)
			checkBatchItem(t, sized)
			checkRecord(t, sized)
		}
	})
}

func checkBatchItem(t *testing.T, data []byte) {
	var item, again message.BatchItem
	rest, err := item.Decode(data)
	if err != nil {
		require.ErrorIs(t, err, message.ErrMalformed)
		return
	}
	encoded := item.Append(nil)
	require.Len(t, encoded, len(data)-len(rest))
	_, err = again.Decode(encoded)
	require.NoError(t, err)
	require.Equal(t, item, again)
}

func checkRecord(t *testing.T, data []byte) {
	var record, again message.Record
	rest, err := record.Decode(data)
	if err != nil {
		require.ErrorIs(t, err, message.ErrMalformed)
		return
	}
	// Changing the bytes in place must amount to changing the fields.
	record.StoreHost, record.StoreTime, record.QueueOffset, record.Position = netip.MustParseAddrPort("[2001:db8::2]:1"), 5, 6, 7
	record.SysFlag |= 0x20
	changed := message.AppendWithStoreHost(nil, data[:len(data)-len(rest)], record.StoreHost)
	message.SetStoreTime(changed, 5)
	message.SetOffsetAndPosition(changed, 6, 7)
	_, err = again.Decode(changed)
	require.NoError(t, err)
	require.Equal(t, record, again)

	encoded := record.Append(nil)
	require.Len(t, encoded, record.Size())
	_, err = again.Decode(encoded)
	require.NoError(t, err)
	require.Equal(t, encoded, again.Append(nil))
}

func FuzzProperties(f *testing.F) {
	f.Add("TAGS\x01paid\x02KEYS\x01a b\x02TAGS\x01later", "TAGS", "new")
	f.Add("\x02\x01\x02no value\x02a\x01b\x01c\x02", "a", "")
	f.Fuzz(func(t *testing.T, text, name, value string) {
		p := message.Properties(text)
		var want map[string]string
		fuzztest.Bounded(t, len(text), 0, func() { want = maps.Collect(p.All()) })
		require.Equal(t, want[name], p.Get(name))
		require.Equal(t, want, maps.Collect(p.Join(p).All()))
		delete(want, name)
		require.Equal(t, want, maps.Collect(p.Without(name).All()))
		if message.IsPropertyText(name) && message.IsPropertyText(value) {
			want[name] = value
			require.Equal(t, want, maps.Collect(p.With(name, value).All()), "whatever came before, it neither hides nor changes what is added")
		}
	})
}

// FuzzBodies covers the JSON that Java writes, whose keys need not be strings.
func FuzzBodies(f *testing.F) {
	f.Add(MarshalOffsetTable(QueueTable[QueueProgress]{{"a", 1, `t"}`}: {BrokerOffset: 4}, {"b", 0, "t"}: {}}))
	f.Add([]byte(`{"brokerDatas":[{"brokerAddrs":{0:"a:1", -1 :"b:2"},"brokerName":"a"}],"queueDatas":[{"perm":6}]}`))
	f.Add(Marshal(HeartbeatData{ClientID: "c\\", Consumers: []ConsumerData{{Group: "g", Subscriptions: []Subscription{{Topic: "t"}}}}}))
	f.Add([]byte(strings.Repeat(`[{"a":`, 50)))
	f.Fuzz(func(t *testing.T, data []byte) {
		if json.Valid(data) {
			quoted, _ := quoteKeys(data)
			require.Equal(t, string(data), string(quoted), "standard JSON stays as it is")
		}
		checkBody(t, data, Marshal[Route])
		checkBody(t, data, Marshal[HeartbeatData])
		checkBody(t, data, func(stats ConsumeStats) []byte { return MarshalOffsetTable(stats.Queues) })
	})
}

func checkBody[T any](t *testing.T, data []byte, marshal func(T) []byte) {
	var body, again T
	var err error
	fuzztest.Bounded(t, len(data), 0, func() { err = Unmarshal(data, &body) })
	if err != nil {
		require.Equal(t, InvalidParameter, ErrorReply(err).Code)
		return
	}
	require.NoError(t, Unmarshal(marshal(body), &again))
	require.Equal(t, string(marshal(body)), string(marshal(again)))
}
