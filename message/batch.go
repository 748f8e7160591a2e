package message

const batchItemOverhead = 22

// BatchItem is one message in the body of a batch send.
type BatchItem struct {
	Flag       int32
	Body       []byte
	Properties Properties
}

// Append appends the item's wire form to dst.
func (m *BatchItem) Append(dst []byte) []byte {
	dst = be.AppendUint32(dst, uint32(batchItemOverhead+len(m.Body)+len(m.Properties)))
	dst = be.AppendUint64(dst, 0) // magic number and CRC, both unused
	dst = be.AppendUint32(dst, uint32(m.Flag))
	dst = append(be.AppendUint32(dst, uint32(len(m.Body))), m.Body...)
	return append(be.AppendUint16(dst, uint16(len(m.Properties))), m.Properties...)
}

// Decode reads the first item of data into m, which then points into data, and
// returns what follows it.
func (m *BatchItem) Decode(data []byte) (rest []byte, err error) {
	in := cursor{rest: data}
	size := int(in.uint32())
	in.uint64()
	m.Flag = int32(in.uint32())
	m.Body = in.take(int(in.uint32()))
	m.Properties = Properties(view(in.take(int(in.uint16()))))
	if in.short || size != len(data)-len(in.rest) {
		return nil, Malformed("batch: a message's lengths do not add up")
	}
	return in.rest, nil
}
