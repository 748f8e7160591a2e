package store

const (
	// maxPadding is the most zeros that one write brings with it.
	maxPadding = 256 << 10
	// smallWrite is about what a file system writes of its own when a file grows.
	smallWrite = 16 << 10
)

var zeros [maxPadding]byte

// padding decides when zeros are written ahead of the log. Writes that replace zeros change
// no metadata, which halves the time of their fsync. But their bytes are written twice, so
// this pays only while most writes are small.
type padding struct {
	// end is how far the active file has been padded.
	end int64
	// usual is a moving average of the sizes of writes.
	usual int
}

// after returns the zeros to write after size bytes at an offset.
func (p *padding) after(offset int64, size int) []byte {
	// The cap lets a log of small writes soon forget a huge one.
	p.usual += (min(size, maxPadding) - p.usual) / 8
	end := offset + int64(size)
	if end <= p.end || max(size, p.usual) >= smallWrite {
		return nil
	}
	ahead := min(end, maxPadding)
	p.end = end + ahead
	return zeros[:ahead]
}
