package message

import (
	"encoding/binary"
	"unsafe"
)

var be = binary.BigEndian

// view returns b as text without copying it.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// cursor reads big-endian values. Past the end it yields zeros and sets short.
type cursor struct {
	rest  []byte
	short bool
}

func (c *cursor) take(n int) []byte {
	if n < 0 || n > len(c.rest) {
		c.rest, c.short = nil, true
		return nil
	}
	b := c.rest[:n:n]
	c.rest = c.rest[n:]
	return b
}

var zeros [8]byte

func (c *cursor) fixed(n int) []byte {
	if b := c.take(n); b != nil {
		return b
	}
	return zeros[:]
}

func (c *cursor) uint8() uint8   { return c.fixed(1)[0] }
func (c *cursor) uint16() uint16 { return be.Uint16(c.fixed(2)) }
func (c *cursor) uint32() uint32 { return be.Uint32(c.fixed(4)) }
func (c *cursor) uint64() uint64 { return be.Uint64(c.fixed(8)) }
