package remoting

import (
	"golang.org/x/crypto/cryptobyte"

	"github.com/keelmq/keelmq/message"
)

func appendBinaryHeader(dst []byte, c *Command) []byte {
	dst = be.AppendUint16(dst, uint16(c.Code))
	dst = append(dst, byte(c.Language))
	dst = be.AppendUint16(dst, uint16(c.Version))
	dst = be.AppendUint32(dst, uint32(c.Opaque))
	dst = be.AppendUint32(dst, uint32(c.Flag))
	dst = append(be.AppendUint32(dst, uint32(len(c.Remark))), c.Remark...)
	dst = append(dst, 0, 0, 0, 0)
	start := len(dst)
	for _, f := range c.Fields {
		dst = append(be.AppendUint16(dst, uint16(len(f.Key))), f.Key...)
		dst = append(be.AppendUint32(dst, uint32(len(f.Value))), f.Value...)
	}
	be.PutUint32(dst[start-4:], uint32(len(dst)-start))
	return dst
}

func decodeBinaryHeader(header []byte, c *Command) error {
	var code, version uint16
	var opaque, flag uint32
	var remark, fields cryptobyte.String
	in := cryptobyte.String(header)
	whole := in.ReadUint16(&code) && in.ReadUint8((*uint8)(&c.Language)) && in.ReadUint16(&version) &&
		in.ReadUint32(&opaque) && in.ReadUint32(&flag) && readLong(&in, &remark) && readLong(&in, &fields)
	c.Code, c.Version, c.Opaque, c.Flag, c.Remark = widen(code), int32(int16(version)), int32(opaque), int32(flag), view(remark)
	if !fields.Empty() {
		c.Fields = make(Fields, 0, min(4+len(fields)/16, 14))
	}
	for whole && !fields.Empty() {
		if len(c.Fields) == MaxFields {
			return message.Malformed("header: more than %d fields", MaxFields)
		}
		var key, value cryptobyte.String
		whole = fields.ReadUint16LengthPrefixed(&key) && readLong(&fields, &value)
		c.Fields = append(c.Fields, Field{view(key), view(value)})
	}
	if !whole {
		return message.Malformed("header: a length points past its end")
	}
	return nil
}

func appendTokenHeader(dst []byte, c *Command) []byte {
	dst = append(be.AppendUint32(dst, uint32(len(c.Token))), c.Token...)
	return appendBinaryHeader(dst, c)
}

func decodeTokenHeader(header []byte, c *Command) error {
	var token cryptobyte.String
	rest := cryptobyte.String(header)
	if !readLong(&rest, &token) {
		return message.Malformed("header: its token is longer than itself")
	}
	c.Token = view(token)
	return decodeBinaryHeader(rest, c)
}

// readLong reads bytes whose length takes four.
func readLong(in, out *cryptobyte.String) bool {
	var size uint32
	return in.ReadUint32(&size) && in.ReadBytes((*[]byte)(out), int(size))
}
