package store

const (
	entryHeaderSize   = 32
	segmentHeaderSize = 32
	// MaxEntrySize bounds an entry's data, so that a bad length is known for one.
	MaxEntrySize = 64 << 20
)

// Entry is one entry of the Raft log.
type Entry struct {
	Index, Term uint64
	// Kind is kept for the caller, and means nothing here.
	Kind uint8
	// Data is shared with the store, and must never be changed.
	Data []byte
	// StartsSegment tells Append to begin a new segment. It is not stored.
	StartsSegment bool
	// Expected, if not zero, is the Sum that the entry has on the replica it came
	// from. Append refuses an entry that would get another here, and keeps
	// such copies out of the page cache.
	Expected uint32
	// Position is that of Data's first byte. The store sets it.
	Position int64

	previousSum, sum uint32
}

// End returns the position after the entry.
func (e *Entry) End() int64 { return e.Position + int64(len(e.Data)) }

// Sum returns the checksum of the whole log up to and including the entry.
func (e *Entry) Sum() uint32 { return e.sum }

// appendFrame appends the entry as stored, and sets its checksum.
func (e *Entry) appendFrame(dst []byte) []byte { return append(e.appendHeader(dst), e.Data...) }

// appendHeader appends what is stored before the entry's data, and sets its checksum.
func (e *Entry) appendHeader(dst []byte) []byte {
	start := len(dst)
	dst = be.AppendUint32(dst, 0)
	dst = be.AppendUint32(dst, e.previousSum)
	dst = be.AppendUint32(dst, uint32(len(e.Data)))
	dst = append(dst, e.Kind, 0, 0, 0)
	dst = be.AppendUint64(be.AppendUint64(dst, e.Index), e.Term)
	e.sum = Checksum(Checksum(0, dst[start+4:]), e.Data)
	be.PutUint32(dst[start:], e.sum)
	return dst
}

// frameSize returns the size of the frame that starts with header.
func frameSize(header []byte) int { return entryHeaderSize + int(be.Uint32(header[8:])) }

// decodeEntry checks and decodes the first frame of b, which lies at position.
func decodeEntry(b []byte, position int64) (e Entry, rest []byte, ok bool) {
	if len(b) < entryHeaderSize || frameSize(b) > len(b) {
		return e, nil, false
	}
	size := frameSize(b)
	e = Entry{
		sum: be.Uint32(b), previousSum: be.Uint32(b[4:]), Kind: b[12],
		Index: be.Uint64(b[16:]), Term: be.Uint64(b[24:]),
		Data: b[entryHeaderSize:size:size], Position: position + entryHeaderSize,
	}
	return e, b[size:], e.sum == Checksum(0, b[4:size])
}

// segmentHeader returns the first bytes of the segment that follows an entry.
func segmentHeader(previous *Entry) []byte {
	header := appendPreamble(make([]byte, 0, segmentHeaderSize), KindSegment)
	header = be.AppendUint64(header, previous.Index+1)
	header = be.AppendUint64(header, uint64(previous.End()))
	return appendSum(be.AppendUint32(header, previous.sum))
}
