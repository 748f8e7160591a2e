package message

import (
	"encoding/hex"
	"net/netip"
)

// AppendMessageID appends the offset message ID of the record at a log position.
func AppendMessageID(dst []byte, host netip.AddrPort, position int64) []byte {
	const digits = "0123456789ABCDEF" // encoding/hex has no upper case
	var raw [28]byte
	for _, b := range be.AppendUint64(appendHost(raw[:0], host), uint64(position)) {
		dst = append(dst, digits[b>>4], digits[b&0xF])
	}
	return dst
}

// ParseMessageID splits an offset message ID.
func ParseMessageID(id string) (host netip.AddrPort, position int64, err error) {
	raw, err := hex.DecodeString(id)
	if err != nil || len(raw) != 16 && len(raw) != 28 {
		return host, 0, Malformed("message ID %.60q: it must be 32 or 56 hexadecimal digits", id)
	}
	at := len(raw) - 8
	return decodeHost(raw[:at]), int64(be.Uint64(raw[at:])), nil
}
