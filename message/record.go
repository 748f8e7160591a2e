package message

import (
	"hash/crc32"
	"math"
	"net/netip"
)

// Limits of a message.
const (
	// MaxBodySize is what brokers take by default. They can be set to take up to
	// LargestBodySize, which leaves a frame room for the properties and a header.
	MaxBodySize       = 4 << 20
	LargestBodySize   = 16<<20 - 64<<10
	MaxPropertiesSize = math.MaxInt16
	MaxTopicLength    = 127
)

// Bits of a record's SysFlag.
const (
	SysCompressed      = 0x1
	SysMultiTag        = 0x2
	SysTransactionMask = 0xC
	SysPrepared        = 0x4
	SysCommit          = 0x8
	SysRollback        = 0xC
	SysCodecMask       = 0x700
	SysCodecLZ4        = 0x100
	SysCodecZstd       = 0x200
	SysCodecZlib       = 0x300

	sysBornV6  = 0x10
	sysStoreV6 = 0x20
	// SysKnown is all of these. The others are for RocketMQ 5's batch queues.
	SysKnown = SysCompressed | SysMultiTag | SysTransactionMask | SysCodecMask | sysBornV6 | sysStoreV6
)

const (
	recordMagic = 0xDAA320A7
	// recordOverhead is the size of a record with IPv4 hosts and nothing in it.
	recordOverhead = 91

	atMagic        = 4
	atBodyChecksum = 8
	atQueueID      = 12
	atFlag         = 16
	atQueueOffset  = 20
	atPosition     = 28
	atSysFlag      = 36
	atBornTime     = 40
	atBornHost     = 48
)

// Record is a stored message, as pulls return it.
type Record struct {
	Topic       string
	QueueID     int32
	Flag        int32
	QueueOffset int64
	// Position is RocketMQ's commitLogOffset: the record's place in the log.
	Position         int64
	SysFlag          int32
	BornTime         int64 // epoch ms
	BornHost         netip.AddrPort
	StoreTime        int64 // epoch ms
	StoreHost        netip.AddrPort
	ReconsumeTimes   int32
	PreparedPosition int64
	Body             []byte
	Properties       Properties
}

// Checksum is the CRC that RocketMQ puts on bodies.
func Checksum(body []byte) int32 { return int32(crc32.ChecksumIEEE(body) & math.MaxInt32) }

func hostSize(v6 bool) int {
	if v6 {
		return 20
	}
	return 8
}

func isV6(host netip.AddrPort) bool { return host.Addr().Unmap().Is6() }

// Size returns the length of r's wire form.
func (r *Record) Size() int {
	hosts := hostSize(isV6(r.BornHost)) + hostSize(isV6(r.StoreHost)) - 16
	return recordOverhead + hosts + len(r.Body) + len(r.Topic) + len(r.Properties)
}

// Append appends r's wire form to dst. r must be within the limits above.
func (r *Record) Append(dst []byte) []byte {
	sysFlag := r.SysFlag &^ (sysBornV6 | sysStoreV6)
	if isV6(r.BornHost) {
		sysFlag |= sysBornV6
	}
	if isV6(r.StoreHost) {
		sysFlag |= sysStoreV6
	}
	dst = be.AppendUint32(dst, uint32(r.Size()))
	dst = be.AppendUint32(dst, recordMagic)
	dst = be.AppendUint32(dst, uint32(Checksum(r.Body)))
	dst = be.AppendUint32(dst, uint32(r.QueueID))
	dst = be.AppendUint32(dst, uint32(r.Flag))
	dst = be.AppendUint64(dst, uint64(r.QueueOffset))
	dst = be.AppendUint64(dst, uint64(r.Position))
	dst = be.AppendUint32(dst, uint32(sysFlag))
	dst = appendHost(be.AppendUint64(dst, uint64(r.BornTime)), r.BornHost)
	dst = appendHost(be.AppendUint64(dst, uint64(r.StoreTime)), r.StoreHost)
	dst = be.AppendUint32(dst, uint32(r.ReconsumeTimes))
	dst = be.AppendUint64(dst, uint64(r.PreparedPosition))
	dst = append(be.AppendUint32(dst, uint32(len(r.Body))), r.Body...)
	dst = append(append(dst, byte(len(r.Topic))), r.Topic...)
	return append(be.AppendUint16(dst, uint16(len(r.Properties))), r.Properties...)
}

// Decode reads the first record of data into r, which then points into data,
// and returns what follows it.
func (r *Record) Decode(data []byte) (rest []byte, err error) {
	if len(data) < recordOverhead {
		return nil, errCutShort()
	}
	if magic := be.Uint32(data[atMagic:]); magic != recordMagic {
		return nil, Malformed("record: unknown magic number %#x", magic)
	}
	r.QueueID = int32(be.Uint32(data[atQueueID:]))
	r.Flag = int32(be.Uint32(data[atFlag:]))
	r.QueueOffset = int64(be.Uint64(data[atQueueOffset:]))
	r.Position = int64(be.Uint64(data[atPosition:]))
	r.SysFlag = int32(be.Uint32(data[atSysFlag:]))
	r.BornTime = int64(be.Uint64(data[atBornTime:]))
	bornSize, storeSize := hostSize(r.SysFlag&sysBornV6 != 0), hostSize(r.SysFlag&sysStoreV6 != 0)
	if len(data) < recordOverhead+bornSize+storeSize-16 {
		return nil, errCutShort()
	}
	rest = data[atBornHost:]
	r.BornHost, rest = decodeHost(rest[:bornSize]), rest[bornSize:]
	r.StoreTime, rest = int64(be.Uint64(rest)), rest[8:]
	r.StoreHost, rest = decodeHost(rest[:storeSize]), rest[storeSize:]
	r.ReconsumeTimes = int32(be.Uint32(rest))
	r.PreparedPosition = int64(be.Uint64(rest[4:]))

	in := cursor{rest: rest[16:]}
	r.Body = in.take(int(be.Uint32(rest[12:])))
	r.Topic = view(in.take(int(in.uint8())))
	r.Properties = Properties(view(in.take(int(in.uint16()))))
	if in.short {
		return nil, errCutShort()
	}
	if size := int(be.Uint32(data)); size != len(data)-len(in.rest) {
		return nil, Malformed("record: it claims %d bytes and has %d", size, len(data)-len(in.rest))
	}
	return in.rest, nil
}

func errCutShort() error { return Malformed("record: it is cut short") }

// BodyChecksum returns the Checksum that an encoded record gives for its body.
func BodyChecksum(record []byte) int32 { return int32(be.Uint32(record[atBodyChecksum:])) }

// SetOffsetAndPosition writes the queue offset and the log position into an encoded record.
func SetOffsetAndPosition(record []byte, queueOffset, position int64) {
	be.PutUint64(record[atQueueOffset:], uint64(queueOffset))
	be.PutUint64(record[atPosition:], uint64(position))
}

// SetStoreTime writes the store time into an encoded record.
func SetStoreTime(record []byte, ms int64) { be.PutUint64(record[atStoreTime(record):], uint64(ms)) }

// AppendWithStoreHost appends an encoded record to dst with another store host.
func AppendWithStoreHost(dst, record []byte, host netip.AddrPort) []byte {
	start, at := len(dst), atStoreTime(record)+8
	sysFlag := be.Uint32(record[atSysFlag:])
	dst = appendHost(append(dst, record[:at]...), host)
	dst = append(dst, record[at+hostSize(sysFlag&sysStoreV6 != 0):]...)
	if sysFlag &^= sysStoreV6; isV6(host) {
		sysFlag |= sysStoreV6
	}
	be.PutUint32(dst[start:], uint32(len(dst)-start))
	be.PutUint32(dst[start+atSysFlag:], sysFlag)
	return dst
}

// MendForCPP blanks a producer's IPv6 address, with which the C++ client would misread the rest
// of the record. It reports whether it changed anything.
func (r *Record) MendForCPP() bool {
	if !isV6(r.BornHost) {
		return false
	}
	r.BornHost = netip.AddrPortFrom(netip.IPv4Unspecified(), r.BornHost.Port())
	return true
}

func atStoreTime(record []byte) int {
	return atBornHost + hostSize(be.Uint32(record[atSysFlag:])&sysBornV6 != 0)
}

func appendHost(dst []byte, host netip.AddrPort) []byte {
	switch ip := host.Addr().Unmap(); {
	case ip.Is6():
		bytes := ip.As16()
		dst = append(dst, bytes[:]...)
	case ip.Is4():
		bytes := ip.As4()
		dst = append(dst, bytes[:]...)
	default:
		dst = append(dst, 0, 0, 0, 0)
	}
	return be.AppendUint32(dst, uint32(host.Port()))
}

// decodeHost reverses appendHost. b is exactly what that appended.
func decodeHost(b []byte) netip.AddrPort {
	if len(b) == hostSize(false) {
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte(b)), be.Uint16(b[6:]))
	}
	return netip.AddrPortFrom(netip.AddrFrom16([16]byte(b)), be.Uint16(b[18:]))
}
