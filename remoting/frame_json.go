package remoting

import (
	"math"
	"strconv"
	"unicode/utf8"

	"github.com/valyala/fastjson"

	"github.com/keelmq/keelmq/message"
)

func appendJSONHeader(dst []byte, c *Command) []byte {
	dst = strconv.AppendInt(append(dst, `{"code":`...), int64(c.Code), 10)
	if len(c.Fields) > 0 {
		dst = append(dst, `,"extFields":{`...)
		for _, f := range c.Fields {
			dst = append(appendJSONString(dst, f.Key), ':')
			dst = append(appendJSONString(dst, f.Value), ',')
		}
		dst[len(dst)-1] = '}'
	}
	dst = strconv.AppendInt(append(dst, `,"flag":`...), int64(c.Flag), 10)
	dst = append(append(dst, `,"language":"`...), c.Language.String()...)
	dst = strconv.AppendInt(append(dst, `","opaque":`...), int64(c.Opaque), 10)
	if c.Remark != "" {
		dst = appendJSONString(append(dst, `,"remark":`...), c.Remark)
	}
	dst = strconv.AppendInt(append(dst, `,"version":`...), int64(c.Version), 10)
	return append(dst, '}')
}

// appendJSONString is what encoding/json does for a string, without its allocation.
func appendJSONString(dst []byte, s string) []byte {
	const hex = "0123456789abcdef"
	dst = append(dst, '"')
	copied := 0
	for i, r := range s {
		if r >= ' ' && r != '"' && r != '\\' && r != utf8.RuneError {
			continue
		}
		dst, copied = append(dst, s[copied:i]...), i+1
		switch {
		case r < ' ':
			dst = append(dst, '\\', 'u', '0', '0', hex[r>>4], hex[r&0xF])
		case r == utf8.RuneError: // also stands for a byte that is not UTF-8
			_, size := utf8.DecodeRuneInString(s[i:])
			dst, copied = append(dst, `\ufffd`...), i+size
		default:
			dst = append(dst, '\\', byte(r))
		}
	}
	return append(append(dst, s[copied:]...), '"')
}

// Every request's header is decoded, so it gets a faster parser than encoding/json.
// BenchmarkDecodeJSONHeader compares the two.
var parsers fastjson.ParserPool

// decodeJSONHeader overwrites header with the unescaped strings: the parser
// works on a copy, and this saves an allocation for each field.
func decodeJSONHeader(header []byte, c *Command) error {
	parser := parsers.Get()
	defer parsers.Put(parser)
	root, err := parser.ParseBytes(header)
	if err != nil {
		return message.Malformed("header: %.200q", err)
	}
	object, err := root.Object()
	if err != nil {
		return message.Malformed("header: %v", err)
	}
	d := jsonHeader{command: c, text: header[:0]}
	c.Code = -1
	object.Visit(d.member)
	if d.err == nil && c.Code < 0 {
		return message.Malformed("header: it has no code")
	}
	return d.err
}

type jsonHeader struct {
	command *Command
	text    []byte
	err     error
}

func (d *jsonHeader) member(key []byte, v *fastjson.Value) {
	c := d.command
	switch string(key) {
	case "code":
		c.Code = Code(d.integer(key, v, math.MaxInt16))
	case "version":
		c.Version = d.integer(key, v, math.MaxInt16)
	case "opaque":
		c.Opaque = d.integer(key, v, math.MaxInt32)
	case "flag":
		c.Flag = d.integer(key, v, math.MaxInt32)
	case "language":
		c.Language = parseLanguage(v.GetStringBytes())
	case "remark":
		c.Remark = d.keep(v.GetStringBytes())
	case "extFields":
		fields := v.GetObject()
		if fields == nil {
			return
		}
		if fields.Len() > MaxFields {
			d.err = message.Malformed("header: more than %d fields", MaxFields)
			return
		}
		c.Fields = make(Fields, 0, fields.Len())
		fields.Visit(d.field)
	}
}

func (d *jsonHeader) field(key []byte, v *fastjson.Value) {
	var value []byte
	switch v.Type() {
	case fastjson.TypeString:
		value = v.GetStringBytes()
	case fastjson.TypeNull:
		return
	default:
		// The C++ client writes numbers bare.
		value = v.MarshalTo(nil)
	}
	if len(key) > maxKeySize {
		d.err = message.Malformed("header: a field's name is longer than %d bytes", maxKeySize)
	}
	d.command.Fields = append(d.command.Fields, Field{d.keep(key), d.keep(value)})
}

func (d *jsonHeader) keep(b []byte) string {
	start := len(d.text)
	d.text = append(d.text, b...)
	return view(d.text[start:])
}

func (d *jsonHeader) integer(key []byte, v *fastjson.Value, limit int64) int32 {
	n, err := v.Int64()
	if err != nil || n > limit || n < -limit-1 {
		d.err = message.Malformed("header: %s is not an integer of at most %d", string(key), limit)
	}
	return int32(n)
}
