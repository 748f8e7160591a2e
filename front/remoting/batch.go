package remotingfront

import (
	"strings"

	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/raftlog"
)

const (
	// A batch as stored, where each message repeats the batch's properties, may have a part of
	// the node's memory, within these bounds.
	leastBatchLimit, mostBatchLimit = 12 << 20, 32 << 20
	// maxBatchKeys bounds what one batch adds to the open segment's index.
	maxBatchKeys = 1_000_000
)

// batch is the messages of one send.
type batch struct {
	records []message.Record
	size    int
	// held is what it has of the room for batches.
	held int64
}

// splitBatch returns the records in the body of whole. Unless it fails, the caller must call releaseBatch.
func (s *session) splitBatch(whole *message.Record) (b batch, err error) {
	// A few bytes can stand for megabytes, so the size is worked out before anything is built.
	count, shared := 0, int64(whole.Size()-len(whole.Body)+len(s.stamp))
	var size int64
	for body := whole.Body; len(body) > 0; count++ {
		var item message.BatchItem
		if body, err = item.Decode(body); err != nil {
			return b, illegal("message %d of the batch: %v", count+1, err)
		}
		size += shared + int64(len(item.Body)+len(item.Properties))
	}
	switch {
	case count == 0:
		return b, illegal("the batch is empty")
	case size > s.room.maxBatch:
		return b, illegal("the batch would take more than %d bytes", s.room.maxBatch)
	case size > largeBody:
		if s.room.batches.Acquire(s.lead.Context(), size) != nil {
			return b, raftlog.ErrNotProposed
		}
		b.held = size
	}
	b.records = make([]message.Record, count)
	if b.size, err = s.fillBatch(b.records, whole); err != nil {
		s.room.releaseBatch(b.held)
	}
	return b, err
}

func (r *room) releaseBatch(held int64) {
	if held > 0 {
		r.batches.Release(held)
	}
}

func (s *session) fillBatch(records []message.Record, whole *message.Record) (size int, err error) {
	body := whole.Body
	for i := range records {
		var item message.BatchItem
		body, _ = item.Decode(body) // splitBatch has checked it
		record := &records[i]
		*record = *whole
		record.Flag, record.Body = item.Flag, item.Body
		if err := item.Properties.Check(checkSupported); err != nil {
			return 0, inBatch(i, err)
		}
		if record.Properties, err = s.finishProperties(whole.Properties.Join(item.Properties)); err != nil {
			return 0, err
		}
		if plan, err := s.subjects.Timers.PlanOf(record.Properties); err != nil || plan != (storePlan{}) {
			return 0, illegal("a batch cannot hold delayed or transactional messages")
		}
		size += record.Size()
	}
	// A key takes two bytes at least.
	if size > 2*maxBatchKeys && countKeys(records) > maxBatchKeys {
		return 0, illegal("the batch has more than %d keys", maxBatchKeys)
	}
	return size, s.room.checkBatchBodies(records)
}

func countKeys(records []message.Record) (keys int) {
	for i := range records {
		keys += 1 + strings.Count(records[i].Properties.Get(message.PropertyKeys), " ")
	}
	return keys
}
