package message

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// MaxExpandedSize keeps one hostile message from exhausting a consumer's memory.
const MaxExpandedSize = 64 << 20

// decoders keeps what is costly to make. Each is made when it is first needed.
type decoders struct {
	source bytes.Reader
	zlib   io.ReadCloser
	lz4    *lz4.Reader
	zstd   *zstd.Decoder
}

var idleDecoders = sync.Pool{New: func() any { return new(decoders) }}

// Expand writes what a compressed body holds to w, and returns its size.
func Expand(w io.Writer, body []byte, sysFlag int32) (int64, error) {
	if err := CheckCodec(body, sysFlag); err != nil {
		return 0, err
	}
	d := idleDecoders.Get().(*decoders)
	defer idleDecoders.Put(d)
	defer d.source.Reset(nil)
	d.source.Reset(body)
	r, err := d.reader(sysFlag & SysCodecMask)
	if err != nil {
		return 0, err
	}
	size, err := io.Copy(w, io.LimitReader(r, MaxExpandedSize+1))
	if size > MaxExpandedSize {
		return size, fmt.Errorf("it expands to more than %d bytes", MaxExpandedSize)
	}
	return size, err
}

func (d *decoders) reader(codec int32) (r io.Reader, err error) {
	switch codec {
	case SysCodecLZ4:
		if d.lz4 == nil {
			d.lz4 = lz4.NewReader(nil)
		}
		d.lz4.Reset(&d.source)
		return d.lz4, nil
	case SysCodecZstd:
		if d.zstd == nil { // with no concurrency it has no goroutine, and needs no Close
			d.zstd, err = zstd.NewReader(&d.source, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(MaxExpandedSize))
			return d.zstd, err
		}
		return d.zstd, d.zstd.Reset(&d.source)
	}
	if d.zlib == nil {
		d.zlib, err = zlib.NewReader(&d.source)
		return d.zlib, err
	}
	return d.zlib, d.zlib.(zlib.Resetter).Reset(&d.source, nil)
}

// CheckCodec looks only at how a compressed body starts.
func CheckCodec(body []byte, sysFlag int32) error {
	const zlibDeflate, zlibDictionary, lz4IndependentBlocks = 8, 0x20, 0x20
	switch codec := sysFlag & SysCodecMask; codec {
	case 0, SysCodecZlib: // old clients name no codec
		if len(body) < 2 || body[0]&0xF != zlibDeflate || be.Uint16(body)%31 != 0 || body[1]&zlibDictionary != 0 {
			return errors.New("it is not zlib")
		}
	case SysCodecLZ4:
		if len(body) < 5 || string(body[:4]) != "\x04\x22\x4d\x18" || body[4]&lz4IndependentBlocks == 0 {
			return errors.New("it is not an LZ4 frame of independent blocks")
		}
	case SysCodecZstd:
		if !bytes.HasPrefix(body, []byte("\x28\xb5\x2f\xfd")) {
			return errors.New("it is not Zstandard")
		}
	default:
		return fmt.Errorf("its codec %#x is unknown", codec)
	}
	return nil
}

// compressedNothing is a zlib stream of no bytes.
var compressedNothing = []byte{0x78, 0x9c, 0x03, 0x00, 0x00, 0x00, 0x00, 0x01}

// MendForJava changes a record over which the Java client would drop its whole page, and
// reports whether it did. Sends of such messages are refused, but format 1 took them.
func (r *Record) MendForJava() bool {
	switch {
	case len(r.Body) == 0: // Java makes it null, unless it is the result of expanding
		r.Body, r.SysFlag = compressedNothing, r.SysFlag&^SysCodecMask|SysCompressed|SysCodecZlib
	case r.SysFlag&SysCompressed != 0 && CheckCodec(r.Body, r.SysFlag) != nil:
		r.SysFlag &^= SysCompressed | SysCodecMask
	default:
		return false
	}
	return true
}
