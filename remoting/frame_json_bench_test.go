package remoting

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/keelmq/keelmq/message"
)

func javaSend() *Command {
	return NewCommand(SendMessageV2,
		Text("a", "producer_group"), Text("b", "orders"), Text("c", message.TemplateTopic), Text("d", "4"), Text("e", "3"), Text("f", "0"),
		Text("g", "1798917600000"), Text("h", "0"), Text("i", "UNIQ_KEY\x017F00000100002A9F0000000000000001\x02WAIT\x01true\x02TAGS\x01paid\x02"),
		Text("j", "0"), Text("k", "false"), Text("m", "false"), Text("n", "broker-a"))
}

func BenchmarkEncodeJSONHeader(b *testing.B) {
	request := javaSend()
	var header []byte
	for b.Loop() {
		header = appendJSONHeader(header[:0], request)
	}
}

func BenchmarkDecodeJSONHeader(b *testing.B) {
	header := appendJSONHeader(nil, javaSend())
	scratch := slices.Clone(header)
	b.Run("own", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			copy(scratch, header)
			if err := decodeJSONHeader(scratch, new(Command)); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("standard library", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			var decoded struct {
				Code, Version, Opaque, Flag int32
				Language, Remark            string
				ExtFields                   map[string]string
			}
			if err := json.Unmarshal(header, &decoded); err != nil {
				b.Fatal(err)
			}
		}
	})
}
