package remoting

import (
	"encoding/binary"
	"errors"
	"io"
	"math"
	"slices"
	"unsafe"

	"github.com/keelmq/keelmq/message"
)

// Limits of a frame. A peer that passes one is disconnected.
const (
	// MaxFrameSize is the limit that Java clients apply too.
	MaxFrameSize = 16 << 20
	// MaxHeaderSize leaves room for the largest properties, fully escaped.
	MaxHeaderSize = 256 << 10
	// MaxFields bounds a header's extFields.
	MaxFields = 256
	// maxKeySize is what the binary form can hold, into which a relay turns a header.
	maxKeySize = math.MaxInt16
)

const (
	formJSON   = 0
	formBinary = 1
	// formToken is a request's token and then a binary header. Only nodes use it, with each other.
	formToken = 2

	minChunk = 2 << 10
	maxChunk = 256 << 10
)

var be = binary.BigEndian

// view reads b as a string without copying. b must not change afterwards.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// AppendFrame appends c's wire form to dst, without its token.
func AppendFrame(dst []byte, c *Command) []byte {
	return append(appendFrameHead(dst, c, false), c.Body...)
}

// appendFrameHead appends all of a frame but its body.
func appendFrameHead(dst []byte, c *Command, toPeer bool) []byte {
	start := len(dst)
	dst = append(dst, 0, 0, 0, 0, 0, 0, 0, 0)
	form := formJSON
	switch {
	case toPeer && c.Token != "":
		form = formToken
		dst = appendTokenHeader(dst, c)
	case c.Binary:
		form = formBinary
		dst = appendBinaryHeader(dst, c)
	default:
		dst = appendJSONHeader(dst, c)
	}
	be.PutUint32(dst[start+4:], uint32(form<<24|(len(dst)-start-8)))
	be.PutUint32(dst[start:], uint32(len(dst)-start-4+len(c.Body)))
	return dst
}

// Reader decodes frames from a stream. It reads into chunks that it never
// reuses, so that commands need no copy; their size follows the traffic.
type Reader struct {
	src     io.Reader
	unread  []byte // its spare capacity is the rest of the chunk
	largest int    // the largest read into this chunk
	last    int    // the size of the last frame
	meter   Meter  // may be nil
	peer    bool   // src is another node, which has proved that it is one
}

// NewReader returns a Reader of src.
func NewReader(src io.Reader) *Reader { return &Reader{src: src} }

// Read returns the next frame. After an error the stream is of no further use.
func (r *Reader) Read() (*Command, error) {
	if err := r.fill(4); err != nil {
		return nil, err
	}
	size := int(be.Uint32(r.unread))
	if size < 4 || size > MaxFrameSize {
		return nil, message.Malformed("frame: its length %d is outside 4 to %d", size, MaxFrameSize)
	}
	if err := r.fill(8); err != nil {
		return nil, err
	}
	form, headerSize := r.unread[4], int(be.Uint32(r.unread[4:])&0xFFFFFF)
	if form > formToken || form == formToken && !r.peer {
		return nil, message.Malformed("frame: unknown header form %d", form)
	}
	limit := size - 4
	// Another node's reply to a large batch lists more IDs than any request has bytes.
	if !r.peer {
		limit = min(limit, MaxHeaderSize)
	}
	if headerSize > limit {
		return nil, message.Malformed("frame: its header length %d is above %d", headerSize, limit)
	}
	end := 4 + size
	if err := r.fill(end); err != nil {
		return nil, err
	}
	header := r.unread[8 : 8+headerSize : 8+headerSize]
	c := &Command{Binary: form != formJSON, Body: r.unread[8+headerSize : end : end]}
	r.unread, r.last = r.unread[end:], end
	if form == formToken {
		return c, decodeTokenHeader(header, c)
	}
	if c.Binary {
		return c, decodeBinaryHeader(header, c)
	}
	return c, decodeJSONHeader(header, c)
}

func (r *Reader) fill(need int) error {
	for len(r.unread) < need {
		have := len(r.unread)
		if have == cap(r.unread) {
			if err := r.renew(need); err != nil {
				return err
			}
		}
		n, shrink, err := r.receive(r.unread[have:cap(r.unread)], have, need)
		r.unread, r.largest = r.unread[:have+n], max(r.largest, n)
		switch {
		case len(r.unread) >= need:
		case shrink:
			r.unread, r.largest = slices.Clip(r.unread), 0
		case err == nil:
		case errors.Is(err, io.EOF) && len(r.unread) > 0:
			return io.ErrUnexpectedEOF
		default:
			return err
		}
	}
	return nil
}

// renew moves what is unread to a new chunk, whose size rests on the bytes that
// have arrived and never on a length field alone.
func (r *Reader) renew(need int) (err error) {
	have := len(r.unread)
	least := max(min(need, 4*have), minChunk)
	size := max(have+min(max(4*r.largest, minChunk), maxChunk), least)
	if r.last > maxChunk && need > minChunk && need <= 2*r.last {
		// Large frames come in series. Each gets a chunk that it need not leave, with room for the next one's length.
		size = need + minChunk
	} else if r.last > maxChunk && need <= minChunk {
		size = minChunk
	}
	if r.meter != nil {
		size, err = r.meter.Resize(least, size, need)
		if err != nil {
			return err
		}
	}
	r.unread, r.largest = append(make([]byte, 0, size), r.unread...), 0
	return nil
}

func (r *Reader) receive(into []byte, have, need int) (n int, shrink bool, err error) {
	if r.meter != nil {
		return r.meter.Read(into, have, need)
	}
	n, err = r.src.Read(into)
	return n, false, err
}

// FitsFrame reports whether a body can share a frame with a JSON header that has properties
// of some size, in which each byte may take six.
func FitsFrame(body, properties int) bool { return body+6*properties+4<<10 <= MaxFrameSize }
