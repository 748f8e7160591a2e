package fsm

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/store"
)

const (
	// maxWaitingOffsets bounds the offsets that Backlogs holds in memory at a time.
	maxWaitingOffsets = 1 << 19
	// nothing stands for an offset or a position where no message waits.
	nothing = math.MaxInt64
)

// AgedBacklog is a Backlog with the store time of its oldest message, or zero if none waits.
type AgedBacklog struct {
	Backlog
	WaitingSince int64
}

// Backlogs measures the backlogs of many groups cheaply. The log is in the order of time, so
// a backlog's oldest message is the one with the lowest position. The indexes give that, and
// only that message's header is read. It is for one goroutine and one short job.
type Backlogs struct {
	replica *Replica
	finder  *store.SlotFinder
	reader  store.Reader
	// waiting has a row for each group, with its oldest waiting offset in each queue.
	waiting []int64
	// storeTimes is by position.
	storeTimes map[int64]int64
}

// Backlogs returns a Backlogs.
func (r *Replica) Backlogs() *Backlogs {
	return &Backlogs{replica: r, finder: r.log.SlotFinder(), reader: r.log.Reader(), storeTimes: map[int64]int64{}}
}

// In returns each group's backlog in a topic. With an error they are complete but for some times.
func (b *Backlogs) In(topic string, groups []string) (backlogs []AgedBacklog, err error) {
	queues := int(b.replica.QueuesInUse(topic))
	backlogs = make([]AgedBacklog, len(groups))
	rows := max(maxWaitingOffsets/max(queues, 1), 1)
	for start := 0; start < len(groups); start += rows {
		end := min(start+rows, len(groups))
		err = cmp.Or(err, b.measure(topic, queues, groups[start:end], backlogs[start:end]))
	}
	return backlogs, err
}

func (b *Backlogs) measure(topic string, queues int, groups []string, backlogs []AgedBacklog) (err error) {
	b.waiting = slices.Grow(b.waiting[:0], len(groups)*queues)[:len(groups)*queues]
	for i := range b.waiting {
		b.waiting[i] = nothing
	}
	for i, group := range groups {
		row, sum := b.waiting[i*queues:][:queues], &backlogs[i].Backlog
		b.replica.eachProgress(group, topic, func(p QueueProgress) {
			sum.add(p)
			if p.Lag > 0 && int(p.Queue) < queues {
				row[p.Queue] = p.Waiting()
			}
		})
	}
	oldest := slices.Repeat([]int64{nothing}, len(groups))
	for queue := range queues { // queue by queue, so that the groups share each page of the index
		err = cmp.Or(err, b.lower(oldest, topic, queue, queues))
	}
	for i, position := range oldest {
		var readErr error
		backlogs[i].WaitingSince, readErr = b.storeTime(position)
		err = cmp.Or(err, readErr)
	}
	return err
}

// lower brings each group's oldest position down to that of its oldest message in one queue.
func (b *Backlogs) lower(oldest []int64, topic string, queue, queues int) error {
	var buffer [4]store.Run
	id, runs := b.replica.runsInMemory(buffer[:0], topic, int32(queue))
	if id == 0 {
		return nil // the topic has just been deleted
	}
	for group := range oldest {
		offset := b.waiting[group*queues+queue]
		if offset == nothing {
			continue
		}
		position, err := b.position(id, runs, offset)
		if err == nil {
			oldest[group] = min(oldest[group], position)
		} else if !errors.Is(err, store.ErrNotFound) { // which means that retention has just taken it
			return err
		}
	}
	return nil
}

func (b *Backlogs) position(queue uint32, inMemory []store.Run, offset int64) (int64, error) {
	for _, run := range inMemory {
		if at := offset - run.First; at >= 0 && at < int64(len(run.Slots)) {
			return run.Slots[at].Position, nil
		}
	}
	return b.finder.Position(queue, offset)
}

// runsInMemory returns a queue's ID, or zero, and appends its runs that are not on disk.
func (r *Replica) runsInMemory(runs []store.Run, topic string, queue int32) (id uint32, _ []store.Run) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	q := r.state.Queue(topic, queue)
	if q == nil {
		return 0, runs
	}
	for index := range r.inMemory {
		if run := index.Runs[q.ID]; run != nil {
			runs = append(runs, *run)
		}
	}
	return q.ID, runs
}

// storeTime reads a record's header alone, and so cannot check it: the checksum covers the
// body too. That is fit for a gauge, and for nothing that is served or stored.
func (b *Backlogs) storeTime(position int64) (int64, error) {
	ms, known := b.storeTimes[position]
	if known || position == nothing {
		return ms, nil
	}
	header, err := b.reader.Read(position+frameHeaderSize, message.StoreTimeEnd)
	if errors.Is(err, store.ErrNotFound) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	b.storeTimes[position] = message.StoreTimeIn(header)
	return b.storeTimes[position], nil
}
