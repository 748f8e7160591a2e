package fsm

import (
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/store"
)

// Records that lie within maxGap of each other are read together, up to maxSpan.
const (
	maxGap  = 2 << 10
	maxSpan = 256 << 10
)

// recordSource fetches a queue's records in order, with as few reads as it can.
type recordSource struct {
	reader *store.Reader
	// span is the log's bytes from the position spanAt on.
	span   []byte
	spanAt int64
}

// first checks and decodes the record of the first of slots, which are all in one segment.
// The result is valid until the next call.
func (s *recordSource) first(slots []store.Slot, record *message.Record) (encoded []byte, err error) {
	position, size := slots[0].Position, int(slots[0].Size)
	if position+int64(size) > s.spanAt+int64(len(s.span)) {
		s.span, s.spanAt = s.reader.Cached(position, size), position
	}
	if s.span == nil {
		wanted := spanSize(slots)
		if wanted == size {
			if encoded, ok := openRecord(s.reader.Scattered(position, size, slots[len(slots)-1].Position), record); ok {
				return encoded, nil
			}
		}
		if s.span, err = s.reader.Read(position, wanted); err != nil {
			return nil, err
		}
	}
	encoded, ok := openRecord(s.span[position-s.spanAt:][:size], record)
	if !ok {
		return nil, s.reader.Damaged(position)
	}
	return encoded, nil
}

// spanSize returns how much to read at once for the first of slots.
func spanSize(slots []store.Slot) int {
	start, end := slots[0].Position, slots[0].Position+int64(slots[0].Size)
	for _, next := range slots[1:] {
		if next.Position-end > maxGap || next.Position+int64(next.Size)-start > maxSpan {
			break
		}
		end = next.Position + int64(next.Size)
	}
	return int(end - start)
}
