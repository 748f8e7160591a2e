package fsm

import (
	"cmp"
	"errors"
	"slices"

	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/store"
)

// Scan asks which of a queue's messages a group wants, from an offset on.
type Scan struct {
	Topic  string
	Queue  int32
	Offset int64
	// Tags is as in Query.
	Tags []uint32
	// Properties says that the visitor needs those. Otherwise only the index is read.
	Properties bool
}

// Scan calls visit with each message, until it returns false or a bounded amount has been read, and returns
// the offset after the last that was passed. The properties are valid only during the call. Like Read,
// it never waits for a repair.
func (r *Replica) Scan(s Scan, visit func(offset int64, location Location, properties message.Properties) bool) (next int64, err error) {
	const slotsAtOnce = 128
	spans := spanReader{reader: r.log.Reader()}
	defer spans.reader.Recycle()
	page, read := Page{Next: s.Offset}, 0
	for page.Next-s.Offset < maxScan {
		slots, err := r.slots(&page, s.Topic, s.Queue, slotsAtOnce)
		if err != nil || len(slots) == 0 {
			return page.Next, err
		}
		for i, slot := range slots {
			if s.Tags == nil || slices.Contains(s.Tags, slot.Tag) {
				var record message.Record
				if s.Properties {
					if _, err := spans.read(slots[i:], &record); err != nil {
						return page.Next, err
					}
					read += int(slot.Size)
				}
				if !visit(page.Next, Location{Position: slot.Position, Size: slot.Size}, record.Properties) {
					return page.Next, nil
				}
			}
			if page.Next++; read >= maxScanBytes {
				return page.Next, nil
			}
		}
	}
	return page.Next, nil
}

// Locate returns where a message in flight lies, or its copy, or else store.ErrNotFound. It finds
// one that has left its queue for as long as its segment is there. It never waits for a repair.
func (r *Replica) Locate(at GroupQueue, offset int64) (kept Location, err error) {
	r.view(func(s *replicaState) {
		if t := s.popTable(at); t != nil {
			kept = t.copyOf(offset)
		}
	})
	if kept != (Location{}) {
		return kept, nil
	}
	var buffer [4]store.Run
	id, runs := r.runsInMemory(buffer[:0], at.Topic, at.Queue)
	var slots []store.Slot
	if i := slices.IndexFunc(runs, func(run store.Run) bool { return run.First <= offset }); i >= 0 {
		slots = runs[i].Slots[min(offset-runs[i].First, int64(len(runs[i].Slots))):]
	} else if id != 0 {
		slots, err = r.log.Slots(id, offset, 1)
	}
	if err != nil || len(slots) == 0 {
		return kept, cmp.Or(err, store.ErrNotFound)
	}
	return Location{Position: slots[0].Position, Size: slots[0].Size}, nil
}

// AppendRecords appends the records at some locations to dst, in their wire form, and returns how many
// it has read before any error. It never waits for a repair.
func (r *Replica) AppendRecords(dst []byte, locations []Location) (_ []byte, count int, err error) {
	spans := spanReader{reader: r.log.Reader()}
	defer spans.reader.Recycle()
	slots := make([]store.Slot, 0, MaxDelivered)
	for _, location := range locations {
		slots = append(slots, store.Slot{Position: location.Position, Size: location.Size})
	}
	for i := range slots {
		end := i + 1
		for end < len(slots) && slots[end].Position > slots[end-1].Position {
			end++
		}
		encoded, err := spans.read(slots[i:end], new(message.Record))
		if err != nil {
			return dst, i, err
		}
		dst = append(dst, encoded...)
	}
	return dst, len(slots), nil
}

// spanReader reads neighbouring records together.
type spanReader struct {
	reader store.Reader
	span   []byte
	at     int64
}

// read checks and decodes the first of slots, which are in the order of the log.
func (s *spanReader) read(slots []store.Slot, record *message.Record) (encoded []byte, err error) {
	position, size := slots[0].Position, int(slots[0].Size)
	if position < s.at || position+int64(size) > s.at+int64(len(s.span)) {
		if s.at, s.span = position, s.reader.Cached(position, size); s.span == nil {
			s.span, err = s.reader.Read(position, spanSize(slots))
		}
		if errors.Is(err, store.ErrNotFound) { // the others may be in the next segment
			s.span, err = s.reader.Read(position, size)
		}
		if err != nil {
			return nil, err
		}
	}
	encoded, ok := openRecord(s.span[position-s.at:][:size], record)
	if !ok {
		return nil, s.reader.Damaged(position)
	}
	return encoded, nil
}
