package fsm

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"sort"
	"strings"

	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/store"
)

// maxFrameSize is above the frame of any record.
const maxFrameSize = message.LargestBodySize + 2*message.MaxPropertiesSize

// Records reads single records. It is for one goroutine, and what it returns is
// valid only until its next call. Records that do not exist, or no longer do, give
// store.ErrNotFound. A read that meets damage waits for its repair.
type Records struct {
	replica *Replica
	reader  store.Reader
}

// Records returns a reader.
func (r *Replica) Records() *Records { return &Records{replica: r, reader: r.log.Reader()} }

// At returns the record at a location that the state or an index vouches for.
func (rs *Records) At(location Location) (message.Record, error) {
	return whole(rs.replica, func() (message.Record, error) { return rs.at(location) })
}

// whole is store.ReadWhole for a read with a result.
func whole[T any](r *Replica, read func() (T, error)) (result T, err error) {
	err = r.log.ReadWhole(func() (err error) {
		result, err = read()
		return err
	})
	return result, err
}

func (rs *Records) at(location Location) (record message.Record, err error) {
	b, err := rs.reader.Read(location.Position, int(location.Size))
	if err != nil {
		return record, err
	}
	if _, ok := openRecord(b, &record); !ok {
		return record, rs.reader.Damaged(location.Position)
	}
	record.Position = location.Position
	return record, nil
}

// Pending returns the record that a handle names.
func (rs *Records) Pending(h Handle) (record message.Record, err error) {
	var location, tried Location
	// Retention may move the record, and delete its old location, between the two steps.
	for err = store.ErrNotFound; errors.Is(err, store.ErrNotFound); tried = location {
		pending, lost := false, false
		rs.replica.view(func(s *replicaState) {
			location, pending = s.Pending.Location(h)
			lost = s.Pending.Lost(h)
		})
		if pending && lost {
			return record, ErrLost
		}
		if !pending || location == tried {
			break
		}
		record, err = rs.At(location)
	}
	record.Position = h.Position
	return record, err
}

// InQueue returns the record at a queue's offset.
func (rs *Records) InQueue(topic string, queue int32, offset int64) (record message.Record, err error) {
	slots, err := whole(rs.replica, func() ([]store.Slot, error) { return rs.replica.slots(&Page{Next: offset}, topic, queue, 1) })
	if err != nil || len(slots) == 0 {
		return record, cmp.Or(err, store.ErrNotFound)
	}
	record, err = rs.At(Location{Position: slots[0].Position, Size: slots[0].Size})
	record.QueueOffset = offset
	return record, err
}

// errNoFrame means that the bytes at a position are not a whole record.
var errNoFrame = fmt.Errorf("no record starts there: %w", store.ErrNotFound)

// frameAt reads a record whose size is not known, and returns its frame too.
func (rs *Records) frameAt(position int64) (record message.Record, f frame, err error) {
	err = rs.replica.log.ReadWhole(func() (err error) {
		record, f, err = rs.readFrame(position)
		if errors.Is(err, errNoFrame) {
			return cmp.Or(rs.replica.log.CheckAt(position), err)
		}
		return err
	})
	return record, f, err
}

func (rs *Records) readFrame(position int64) (record message.Record, f frame, err error) {
	header, err := rs.reader.Read(position, frameHeaderSize)
	if err != nil {
		return record, nil, err
	}
	size := frameHeaderSize + int(be.Uint32(header[4:]))
	if size > maxFrameSize {
		return record, nil, errNoFrame
	}
	if f, err = rs.reader.Read(position, size); err != nil && !errors.Is(err, store.ErrNotFound) {
		return record, nil, err
	}
	if _, ok := openRecord(f, &record); !ok {
		return message.Record{}, nil, errNoFrame
	}
	record.Position = position
	return record, f, nil
}

// TimerAt returns the handle of the timer that was sent to a position.
func (rs *Records) TimerAt(position int64) (h Handle, found bool) {
	record, f, err := rs.frameAt(position)
	if err != nil || f.kind() != kindTimer {
		return h, false
	}
	h.Position = position
	_, err = readNumbers(f.payload()[record.Size():], &h.Due)
	return h, err == nil
}

// ByPosition returns the message or timer at a position that a client names.
// Bytes that only look like a record, inside a body say, are in no index.
func (rs *Records) ByPosition(position int64) (record message.Record, err error) {
	record, f, err := rs.frameAt(position)
	if err != nil {
		return record, err
	}
	if f.kind() != kindTimer {
		record.QueueOffset, err = rs.replica.offsetAt(record.Topic, record.QueueID, position)
		return record, err
	}
	err = store.ErrNotFound
	found := rs.replica.findKey(timerHash(position), func(seg Segment) bool { return seg.Position <= position }, func(p int64) bool {
		if p == position {
			err = nil
		}
		return p > position
	})
	return record, cmp.Or(found, err)
}

func (r *Replica) offsetAt(topic string, id int32, position int64) (int64, error) {
	r.mu.RLock()
	queue := r.state.Queue(topic, id)
	if queue == nil || position < r.state.SegmentAfter(-1).Position {
		r.mu.RUnlock()
		return 0, store.ErrNotFound
	}
	for index := range r.inMemory {
		if position < index.Segment.Position {
			continue
		}
		run := *cmp.Or(index.Runs[queue.ID], &store.Run{})
		r.mu.RUnlock()
		i, found := slices.BinarySearchFunc(run.Slots, position, func(s store.Slot, p int64) int { return cmp.Compare(s.Position, p) })
		if !found {
			return 0, store.ErrNotFound
		}
		return run.First + int64(i), nil
	}
	r.mu.RUnlock()
	return whole(r, func() (int64, error) { return r.log.OffsetAt(queue.ID, position) })
}

// findKey calls visit with the position of each record that has a key hash,
// newest first, until it returns false. It skips the sealed segments that want rejects.
func (r *Replica) findKey(hash uint32, want func(Segment) bool, visit func(position int64) bool) error {
	r.mu.RLock()
	var memory []store.OpenIndex
	for index := range r.inMemory {
		memory = append(memory, *index)
	}
	sealed := slices.Clone(r.state.Sealed[:max(len(r.state.Sealed)-len(r.sealing), 0)])
	r.mu.RUnlock()

	// A key can have millions of records, so they are looked up a page at a time.
	const page = 1024
	visitAll := func(find func(before int64) ([]int64, error)) (more bool, err error) {
		for before := int64(math.MaxInt64); ; {
			positions, err := find(before)
			if err != nil {
				return false, err
			}
			for _, position := range positions {
				if position < before && !visit(position) { // a record may have a key twice
					return false, nil
				}
				before = position
			}
			if len(positions) < page {
				return true, nil
			}
		}
	}
	for i := range memory {
		if more, _ := visitAll(func(before int64) ([]int64, error) { return memory[i].Find(hash, before, page), nil }); !more {
			return nil
		}
	}
	for _, seg := range slices.Backward(sealed) {
		if !want(seg) {
			continue
		}
		more, err := visitAll(func(before int64) ([]int64, error) {
			return whole(r, func() ([]int64, error) { return r.log.Find(seg.stored(), hash, before, page) })
		})
		if errors.Is(err, store.ErrNotFound) {
			break
		}
		if !more {
			return err
		}
	}
	return nil
}

// ByKey calls visit, newest first and until it returns false, with each message
// of a topic that has a key or a unique key and was stored from begin to end.
func (rs *Records) ByKey(topic, key string, begin, end int64, visit func(*message.Record) bool) error {
	anyFound := false
	err := rs.byIndexed(key, topic, key, begin, end, func(record *message.Record) bool {
		anyFound = true
		return visit(record)
	})
	// The index has a unique key whole, and any other key word by word.
	if firstWord, _, more := strings.Cut(strings.TrimLeft(key, " "), " "); more && !anyFound && err == nil {
		return rs.byIndexed(firstWord, topic, key, begin, end, visit)
	}
	return err
}

// byIndexed is ByKey for the messages that the index has under one word.
func (rs *Records) byIndexed(word, topic, key string, begin, end int64, visit func(*message.Record) bool) (err error) {
	// Clocks can step back, so a segment's first time is no bound.
	want := func(seg Segment) bool { return seg.Newest >= begin }
	found := rs.replica.findKey(hash(hash(0, topic), word), want, func(position int64) bool {
		var record message.Record
		if record, err = rs.ByPosition(position); errors.Is(err, errNoFrame) {
			// The index vouches for the position, so this is damage that a node alone has had to accept.
			err = rs.replica.log.ReadWhole(func() error { return rs.reader.Damaged(position) })
		}
		if errors.Is(err, store.ErrNotFound) {
			err = nil
			return true
		}
		hasKey := record.Properties.Get(message.PropertyUniqueKey) == key ||
			strings.Contains(" "+record.Properties.Get(message.PropertyKeys)+" ", " "+key+" ")
		matches := hasKey && record.Topic == topic && begin <= record.StoreTime && record.StoreTime <= end
		return err == nil && (!matches || visit(&record))
	})
	return cmp.Or(found, err)
}

// OffsetByTime returns the first offset of a queue whose message was stored at
// or after a time, or the queue's end if there is none.
func (rs *Records) OffsetByTime(topic string, queue int32, ms int64) (offset int64, err error) {
	var bounds Page
	if _, err := rs.replica.slots(&bounds, topic, queue, 0); err != nil {
		return 0, err
	}
	skip := sort.Search(int(bounds.Max-bounds.Min), func(i int) bool {
		record, readErr := rs.InQueue(topic, queue, bounds.Min+int64(i))
		if errors.Is(readErr, store.ErrNotFound) {
			return false // retention has just taken it
		}
		err = cmp.Or(err, readErr)
		return record.StoreTime >= ms
	})
	return bounds.Min + int64(skip), err
}
