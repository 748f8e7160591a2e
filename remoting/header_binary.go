package remoting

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
	in := cursor{rest: header}
	c.Code = Code(int16(in.uint16()))
	c.Language = Language(in.uint8())
	c.Version = int32(int16(in.uint16()))
	c.Opaque = int32(in.uint32())
	c.Flag = int32(in.uint32())
	c.Remark = view(in.take(int(in.uint32())))
	ext := cursor{rest: in.take(int(in.uint32()))}
	if len(ext.rest) > 0 {
		c.Fields = make(Fields, 0, min(4+len(ext.rest)/16, 14))
	}
	for len(ext.rest) > 0 {
		if len(c.Fields) == MaxFields {
			return malformed("header: more than %d fields", MaxFields)
		}
		key := view(ext.take(int(ext.uint16())))
		c.Fields = append(c.Fields, Field{key, view(ext.take(int(ext.uint32())))})
	}
	if in.short || ext.short {
		return malformed("header: a length points past its end")
	}
	return nil
}
