package client

import (
	"bytes"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/keelmq/keelmq/remoting"
)

// Compression is a codec for message bodies. Consumers decode all of them.
type Compression int32

// The codecs. RocketMQ's own Go client can read only Zlib.
const (
	NoCompression Compression = 0
	Zlib          Compression = remoting.SysCodecZlib
	LZ4           Compression = remoting.SysCodecLZ4
	Zstd          Compression = remoting.SysCodecZstd
)

// maxExpandedSize keeps one hostile message from exhausting a consumer's memory.
const maxExpandedSize = 64 << 20

type encoder interface {
	io.WriteCloser
	Reset(io.Writer)
}

// compressor keeps a producer's encoders, which are costly to make.
type compressor struct {
	codec    Compression
	minSize  int
	encoders sync.Pool
}

func (c *compressor) encoder() (encoder, error) {
	if kept, ok := c.encoders.Get().(encoder); ok {
		return kept, nil
	}
	switch c.codec {
	case LZ4:
		w := lz4.NewWriter(nil)
		return w, w.Apply(lz4.BlockSizeOption(lz4.Block64Kb))
	case Zstd:
		return zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20))
	}
	return zlib.NewWriter(nil), nil
}

// compress returns the body to send and its sysFlag. A body that would not
// shrink goes as it is.
func (c *compressor) compress(body []byte) ([]byte, int32, error) {
	if c.codec == NoCompression || len(body) < c.minSize {
		return body, 0, nil
	}
	w, err := c.encoder()
	if err != nil {
		return nil, 0, err
	}
	var out bytes.Buffer
	w.Reset(&out)
	if _, err := w.Write(body); err != nil {
		return nil, 0, err
	}
	if err := w.Close(); err != nil {
		return nil, 0, err
	}
	c.encoders.Put(w)
	if out.Len() >= len(body) {
		return body, 0, nil
	}
	return out.Bytes(), remoting.SysCompressed | int32(c.codec), nil
}

func expand(body []byte, sysFlag int32) ([]byte, error) {
	var r io.Reader
	switch codec := Compression(sysFlag & remoting.SysCodecMask); codec {
	case NoCompression, Zlib: // old clients name no codec
		z, err := zlib.NewReader(bytes.NewReader(body))
		if err != nil {
			return nil, err
		}
		r = z
	case LZ4:
		r = lz4.NewReader(bytes.NewReader(body))
	case Zstd:
		z, err := zstd.NewReader(bytes.NewReader(body), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxExpandedSize))
		if err != nil {
			return nil, err
		}
		defer z.Close()
		r = z
	default:
		return nil, fmt.Errorf("unknown codec %#x", int32(codec))
	}
	out, err := io.ReadAll(io.LimitReader(r, maxExpandedSize+1))
	if len(out) > maxExpandedSize {
		return nil, fmt.Errorf("it expands to more than %d bytes", maxExpandedSize)
	}
	return out, err
}
