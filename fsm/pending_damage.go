package fsm

import (
	"errors"
	"strings"

	"github.com/keelmq/keelmq/message"
)

// sysRemains marks a record that stands in for a damaged one. No client can set it.
const sysRemains = 1 << 30

// ErrLost means that retention has replaced a pending record by its remains.
var ErrLost = errors.New("the message was damaged on every replica, and its body is lost")

// Lost reports whether only the Remains of a record are left.
func (p *Pending) Lost(h Handle) bool { return p.lost.Has(h.Position) }

// LostCount returns how many records are Lost.
func (p *Pending) LostCount() int { return p.lost.Len() }

// Remains returns what can be told of a pending record that cannot be read: its topic,
// and its ID and keys if only the body is damaged. Carried in place of the record, it
// keeps that pending, and unreadable, while retention takes the damaged bytes.
func (rs *Records) Remains(h Handle) message.Record {
	remains := message.Record{SysFlag: sysRemains}
	var location Location
	rs.replica.view(func(s *replicaState) {
		location, _ = s.Pending.Location(h)
		if half, pending := s.Pending.Half(h.Position); pending {
			h.Owner = half.Owner
		}
		remains.Topic = s.Pending.Owner(h.Owner).Topic
	})
	b, err := rs.reader.Read(location.Position, int(location.Size))
	f, _, framed := nextFrame(b)
	if err != nil || !framed {
		return remains
	}
	var record message.Record
	if _, err := record.Decode(f.payload()); err != nil {
		return remains
	}
	bodyDamaged := message.Checksum(record.Body) != message.BodyChecksum(f.payload())
	if !f.whole() && !bodyDamaged {
		return remains
	}
	if h.Owner == 0 {
		remains.Topic = strings.Clone(record.Topic)
	}
	remains.StoreTime = record.StoreTime
	for _, name := range []string{message.PropertyUniqueKey, message.PropertyKeys} {
		if value := record.Properties.Get(name); value != "" {
			remains.Properties = remains.Properties.With(name, value)
		}
	}
	return remains
}

// DecodeRecord checks another replica's copy of the bytes at a location, and returns its record.
func DecodeRecord(b []byte) (record message.Record, whole bool) {
	_, whole = openRecord(b, &record)
	return record, whole
}
