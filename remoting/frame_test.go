package remoting

import (
	"bytes"
	"encoding/json"
	"flag"
	"io"
	"os"
	"runtime"
	"strings"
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
		Code: widen(uint16(rapid.Int16Min(0).Draw(t, "code"))), Version: int32(rapid.Int16().Draw(t, "version")),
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

func TestASpoiledFrameIsAnErrorOrAValueButNeverAPanic(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		spoil := func(b []byte) []byte {
			b[rapid.IntRange(0, min(len(b), 200)-1).Draw(t, "at")] = rapid.Byte().Draw(t, "byte")
			return b[:rapid.IntRange(0, len(b)).Draw(t, "length")]
		}
		frame := AppendFrame(nil, commands.Draw(t, "command"))
		if c, err := NewReader(bytes.NewReader(spoil(frame))).Read(); err == nil {
			require.Less(t, len(c.Body), len(frame))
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
	// A code that a binary header would cut down to another must not be relayed.
	require.NoError(t, decodeJSONHeader([]byte(`{"code":65546}`), &c))
	require.False(t, c.Code.FromClients())
	require.True(t, PopMessage.FromClients())
}

func TestAFieldNameMustFitTheBinaryForm(t *testing.T) {
	for size, want := range map[int]error{maxKeySize: nil, maxKeySize + 1: message.ErrMalformed} {
		_, err := NewReader(bytes.NewReader(AppendFrame(nil, NewCommand(SendMessage, Text(strings.Repeat("k", size), "v"))))).Read()
		require.ErrorIs(t, err, want)
	}
}
