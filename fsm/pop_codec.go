package fsm

import "encoding/base64"

// usualInFlightRow estimates what a message in flight takes in a checkpoint.
const usualInFlightRow = 32

// MarshalText writes the cursor, the messages and the copies as varints, in base64.
func (t *popTable) MarshalText() ([]byte, error) {
	var out rows
	var last InFlight
	out.put(t.next, t.inFlight)
	for m := range t.all {
		out.put(m.Offset-last.Offset, m.Until-last.Until, int64(m.Key), int64(m.Holder^last.Holder), int64(m.Receipt-last.Receipt), int64(m.Attempts))
		out.putFlag(m.Suspended)
		last = m
	}
	out.put(int64(t.kept.Len()))
	t.kept.Ascend(func(kept keptCopy) bool {
		out.put(kept.offset, kept.location.Position, int64(kept.location.Size))
		return true
	})
	return base64.StdEncoding.AppendEncode(nil, out.b), nil
}

// UnmarshalText reads what MarshalText wrote.
func (t *popTable) UnmarshalText(text []byte) error {
	var in rows
	in.b, in.err = base64.StdEncoding.AppendDecode(nil, text)
	*t = *newPopTable(in.number(), 0)
	var m InFlight
	for n := in.number(); n > 0 && in.err == nil; n-- {
		previous := m.Offset
		m = InFlight{
			Offset: m.Offset + in.number(), Until: m.Until + in.number(), Key: uint64(in.number()), Holder: m.Holder ^ uint64(in.number()),
			Receipt: m.Receipt + int32(in.number()), Attempts: uint16(in.number()), Suspended: in.number() != 0,
		}
		if m.Offset < 0 || m.Offset >= t.next || t.inFlight > 0 && m.Offset <= previous {
			return errBadFrames
		}
		t.add(m)
	}
	for n := in.number(); n > 0 && in.err == nil; n-- {
		t.keep(in.number(), Location{Position: in.number(), Size: uint32(in.number())})
	}
	if len(in.b) > 0 {
		return errBadFrames
	}
	return in.err
}
