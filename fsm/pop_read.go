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
	reader := r.log.Reader()
	defer reader.Recycle()
	page, read := Page{Next: s.Offset}, 0
	for page.Next-s.Offset < maxScan {
		slots, err := r.slots(&page, s.Topic, s.Queue, slotsAtOnce)
		if err != nil || len(slots) == 0 {
			return page.Next, err
		}
		source := recordSource{reader: &reader}
		for i, slot := range slots {
			if s.Tags == nil || slices.Contains(s.Tags, slot.Tag) {
				var record message.Record
				if s.Properties {
					if _, err := source.first(slots[i:], &record); err != nil {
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
	reader := r.log.Reader()
	defer reader.Recycle()
	slots := make([]store.Slot, 0, MaxDelivered)
	for _, location := range locations {
		slots = append(slots, store.Slot{Position: location.Position, Size: location.Size})
	}
	var source recordSource
	end := 0 // of the slots that are in the order of the log
	for i := range slots {
		if i == end {
			for end++; end < len(slots) && slots[end].Position > slots[end-1].Position; {
				end++
			}
			source = recordSource{reader: &reader}
		}
		var record message.Record
		encoded, err := source.first(slots[i:end], &record)
		if errors.Is(err, store.ErrNotFound) { // the others may be in the next segment
			encoded, err = source.first(slots[i:i+1], &record)
		}
		if err != nil {
			return dst, i, err
		}
		dst = append(dst, encoded...)
	}
	return dst, len(slots), nil
}
