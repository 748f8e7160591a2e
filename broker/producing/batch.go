package producing

import (
	"strings"

	"github.com/keelmq/keelmq/broker/timers"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/raftlog"
)

const (
	// smallBatch is the most that a batch may take, as stored, without waiting for memory.
	smallBatch = 64 << 10
	// maxBatchKeys bounds what one batch adds to the open segment's index.
	maxBatchKeys = 1_000_000
)

// batch is the messages of one send.
type batch struct {
	records []message.Record
	size    int
	// held is what it has of the memory for batches.
	held int64
}

// splitBatch returns the records in the body of whole. Unless it fails, the caller must call releaseBatch.
func (p *Producing) splitBatch(whole *message.Record) (b batch, err error) {
	// A few bytes can stand for megabytes, so the size is worked out before anything is built.
	count, shared := 0, int64(whole.Size()-len(whole.Body)+len(p.brokerProperties))
	var size int64
	for body := whole.Body; len(body) > 0; count++ {
		var item message.BatchItem
		body, err = item.Decode(body)
		if err != nil {
			return b, illegal("message %d of the batch: %v", count+1, err)
		}
		size += shared + int64(len(item.Body)+len(item.Properties))
	}
	switch {
	case count == 0:
		return b, illegal("the batch is empty")
	case size > p.opts.Memory.maxBatch:
		return b, illegal("the batch would take more than %d bytes", p.opts.Memory.maxBatch)
	case size > smallBatch:
		if err := p.opts.Memory.batches.Acquire(p.lead.Context(), size); err != nil {
			return b, raftlog.ErrNotProposed
		}
		b.held = size
	}
	b.records = make([]message.Record, count)
	b.size, err = p.fillBatch(b.records, whole)
	if err != nil {
		p.opts.Memory.releaseBatch(b.held)
	}
	return b, err
}

func (m *Memory) releaseBatch(held int64) {
	if held > 0 {
		m.batches.Release(held)
	}
}

func (p *Producing) fillBatch(records []message.Record, whole *message.Record) (size int, err error) {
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
		record.Properties, err = p.withBrokerProperties(whole.Properties.Join(item.Properties))
		if err != nil {
			return 0, err
		}
		if plan, err := p.opts.Timers.PlanOf(record.Properties); err != nil || plan != (timers.Plan{}) {
			return 0, illegal("a batch cannot hold delayed or transactional messages")
		}
		size += record.Size()
	}
	// A key takes two bytes at least.
	if size > 2*maxBatchKeys && countKeys(records) > maxBatchKeys {
		return 0, illegal("the batch has more than %d keys", maxBatchKeys)
	}
	return size, p.checkBatchBodies(records)
}

func countKeys(records []message.Record) (keys int) {
	for i := range records {
		keys += 1 + strings.Count(records[i].Properties.Get(message.PropertyKeys), " ")
	}
	return keys
}
