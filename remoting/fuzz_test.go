package remoting

import (
	"bytes"
	"encoding/json"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/fuzztest"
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

// FuzzJSONHeader compares the header's codec with the standard library.
func FuzzJSONHeader(f *testing.F) {
	for _, header := range sampleHeaders {
		f.Add([]byte(header))
	}
	f.Fuzz(func(t *testing.T, header []byte) { checkAgainstReference(t, header) })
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
