package client

import (
	"bytes"
	"io"
	"sync"

	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/keelmq/keelmq/message"
)

// Compression is a codec for message bodies. Consumers decode all of them.
type Compression int32

// The codecs. RocketMQ's own Go client can read only Zlib.
const (
	NoCompression Compression = 0
	Zlib          Compression = message.SysCodecZlib
	LZ4           Compression = message.SysCodecLZ4
	Zstd          Compression = message.SysCodecZstd
)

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
	return out.Bytes(), message.SysCompressed | int32(c.codec), nil
}

func expand(body []byte, sysFlag int32) ([]byte, error) {
	var out bytes.Buffer
	_, err := message.Expand(&out, body, sysFlag)
	return out.Bytes(), err
}
