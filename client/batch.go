package client

import (
	"encoding/binary"
	"strings"
	"sync/atomic"
	"time"

	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

const (
	// maxBatchMessages keeps the reply's list of IDs within a header.
	maxBatchMessages = 1024
	// itemOverhead is what a message takes in a batch beyond its body and properties.
	itemOverhead   = 22 + idPropertySize
	idPropertySize = len(message.PropertyUniqueKey) + idLength + 2
)

// batch is the messages of one request. It grows under the producer's mutex
// until its lane takes it.
type batch struct {
	serial   int64 // rises within its lane
	queue    Queue
	sysFlag  int32
	full     bool
	born     time.Time
	deadline time.Time
	weight   int64   // its share of the producer's buffer
	body     *[]byte // in the wire form of a batch
	ids      []byte
	items    []item
	// abandoned counts the messages whose Send has stopped waiting.
	abandoned atomic.Int32

	idText       string
	recallHandle string
	done         chan struct{} // closed when the items have their results
}

type item struct {
	done     func(Receipt, error)
	orderKey string
	awaited  bool
	queueID  int32 // another than was asked for, if the topic's queues were lowered
	offset   int64
	offsetID string
	err      error
}

// add appends a message, whose ID is the last in b.ids. It writes the wire form
// itself because message.BatchItem would need the properties as a string, and
// that would be the only allocation for each message.
func (b *batch) add(body, properties []byte, orderKey string, e envelope) {
	be, out := binary.BigEndian, *b.body
	out = be.AppendUint32(out, uint32(itemOverhead+len(body)+len(properties)))
	out = append(out, make([]byte, 12)...) // magic number, CRC and flag
	out = append(be.AppendUint32(out, uint32(len(body))), body...)
	out = append(be.AppendUint16(out, uint16(len(properties)+idPropertySize)), properties...)
	out = append(append(out, message.PropertyUniqueKey...), 1)
	*b.body = append(append(out, b.ids[len(b.ids)-idLength:]...), 2)
	b.items = append(b.items, item{done: e.done, orderKey: orderKey, awaited: e.awaited})
}

// record notes the outcome of the request that carried items.
func (b *batch) record(items []item, reply *remoting.Command, err error) {
	var offset int64
	var offsetIDs string
	queueID := b.queue.QueueID
	if err == nil {
		sent, malformed := remoting.DecodeSent(reply)
		offset, offsetIDs, b.recallHandle = -1, strings.Clone(sent.IDs), strings.Clone(sent.RecallHandle)
		if malformed == nil { // the messages are stored in any case
			offset, queueID = sent.Offset, sent.Queue
		}
	}
	for i := range items {
		items[i].queueID, items[i].offset, items[i].err = queueID, offset+int64(i), err
		items[i].offsetID, offsetIDs, _ = strings.Cut(offsetIDs, ",")
	}
}

func (b *batch) result(index int) (Receipt, error) {
	it := &b.items[index]
	id := b.idText[index*idLength:][:idLength]
	if it.err != nil {
		return Receipt{ID: id}, it.err
	}
	queue := b.queue
	queue.QueueID = it.queueID
	return Receipt{ID: id, Queue: queue, Offset: it.offset, OffsetID: it.offsetID, RecallHandle: b.recallHandle}, nil
}
