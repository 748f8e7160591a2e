package fsm

import (
	"errors"
	"net/netip"
	"slices"

	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/store"
)

const (
	// maxScan and maxScanBytes bound the work of one Read whose filter matches little.
	maxScan      = 16384
	maxScanBytes = 8 << 20
)

// ErrNoQueue means that the topic or the queue does not exist.
var ErrNoQueue = errors.New("no such queue")

// ErrTooLarge means that the first record of a Strict query does not fit.
var ErrTooLarge = errors.New("the next message is larger than the page")

// Query asks for a queue's messages from an offset on.
type Query struct {
	Topic  string
	Queue  int32
	Offset int64
	// Life, unless zero, is the life that the queue must have. Another counts as no queue.
	Life Life
	// MaxCount and MaxBytes bound the page, but its first record always fits unless Strict is set.
	MaxCount, MaxBytes int
	Strict             bool
	// Tags, if not nil, holds the TagHash of every tag that can match.
	Tags []uint32
	// Match, if not nil, chooses the records.
	Match func(message.Properties) bool
	// Skip, if not nil, leaves out some offsets. It may call the replica.
	Skip func(offset int64) bool
	// Stop, if not nil, ends the page before the first record that it chooses among those that Tags lets through.
	Stop func(message.Properties) bool
	// ForJava and ForCPP have records mended that those clients could not read.
	ForJava, ForCPP bool
	// Host becomes the records' store host.
	Host netip.AddrPort
}

// Page is what a Query found.
type Page struct {
	// Records is Count records in their wire form.
	Records []byte
	Count   int
	// Next is the offset after the last message looked at. It is the query's own
	// if that lies outside Min to Max, the queue's range.
	Next, Min, Max int64
	// More is set if Next is Max, and is closed when that may have changed.
	More <-chan struct{}
	// Stopped says that the query's Stop chose the message at Next.
	Stopped bool

	life Life // the query's
}

// Read appends a page of a queue's messages to dst, and returns it as Page.Records.
// It never waits for a repair: see store.ReadWhole.
func (r *Replica) Read(dst []byte, q Query) (Page, error) {
	reader := r.log.Reader()
	defer reader.Recycle()
	limit := max(q.MaxCount, 1)
	if q.Match != nil {
		limit = max(limit, 1024)
	}
	page := Page{Records: dst, Next: q.Offset, life: q.Life}
	for scanned := 0; ; {
		slots, err := r.slots(&page, q.Topic, q.Queue, limit)
		if err == nil {
			var read int
			read, err = page.fill(&reader, &q, slots)
			scanned += read
		}
		switch {
		case err != nil && page.Next > q.Offset:
			return page, nil // the next query meets the fault itself
		case errors.Is(err, store.ErrNotFound):
			// Retention may have overtaken the query.
			if _, _ = r.slots(&page, q.Topic, q.Queue, 0); page.Next < page.Min {
				return page, nil
			}
			return page, err
		case err != nil || len(slots) == 0 || page.full(&q) || scanned >= maxScanBytes || page.Next-q.Offset >= maxScan:
			return page, err
		}
	}
}

// slots updates the page's range, and returns up to limit slots from page.Next on.
func (r *Replica) slots(page *Page, topic string, id int32, limit int) ([]store.Slot, error) {
	r.mu.RLock()
	queue := r.state.Queue(topic, id)
	if queue == nil || page.life != (Life{}) && page.life != r.state.lifeOf(queue) {
		r.mu.RUnlock()
		return nil, ErrNoQueue
	}
	page.Min, page.Max = queue.Min, queue.Max
	if page.Next == page.Max && page.Count == 0 {
		page.More = queue.changed()
	}
	if page.Next < page.Min || page.Next >= page.Max || limit == 0 {
		r.mu.RUnlock()
		return nil, nil
	}
	for index := range r.inMemory {
		if run := index.Runs[queue.ID]; run != nil && page.Next >= run.First {
			slots := run.Slots[min(page.Next-run.First, int64(len(run.Slots))):]
			r.mu.RUnlock()
			return slots[:min(len(slots), limit)], nil
		}
	}
	r.mu.RUnlock()
	return r.log.Slots(queue.ID, page.Next, limit)
}

// inMemory yields the indexes that are not on disk, newest first. The caller holds r.mu.
func (r *Replica) inMemory(yield func(*store.OpenIndex) bool) {
	// Whoever stops the loop may have released the lock already.
	if !yield(r.open) {
		return
	}
	for _, index := range slices.Backward(r.sealing) {
		if !yield(index) {
			return
		}
	}
}

func (p *Page) full(q *Query) bool {
	return p.Stopped || p.Count > 0 && (p.Count >= q.MaxCount || len(p.Records) >= q.MaxBytes)
}

// fill adds the matching records among slots, and returns how many bytes it read.
func (p *Page) fill(reader *store.Reader, q *Query, slots []store.Slot) (read int, err error) {
	source := recordSource{reader: reader}
	for i, slot := range slots {
		if p.full(q) || read >= maxScanBytes {
			break
		}
		if q.Tags != nil && !slices.Contains(q.Tags, slot.Tag) || q.Skip != nil && q.Skip(p.Next) {
			p.Next++
			continue
		}
		if p.Count > 0 && len(p.Records)+int(slot.Size) > q.MaxBytes {
			q.MaxCount = p.Count
			break
		}
		if q.Strict && int(slot.Size) > q.MaxBytes {
			return read, ErrTooLarge
		}
		var record message.Record
		encoded, err := source.first(slots[i:], &record)
		if err != nil {
			return read, err
		}
		read += int(slot.Size)
		if q.Stop != nil && q.Stop(record.Properties) {
			p.Stopped = true
			break
		}
		if q.Match == nil || q.Match(record.Properties) {
			if q.ForJava && record.MendForJava() || q.ForCPP && record.MendForCPP() {
				encoded = record.Append(nil)
			}
			start := len(p.Records)
			p.Records = message.AppendWithStoreHost(p.Records, encoded, q.Host)
			message.SetOffsetAndPosition(p.Records[start:], p.Next, slot.Position)
			p.Count++
		}
		p.Next++
	}
	return read, nil
}

// openRecord checks that b is one whole frame with a record, and decodes that.
func openRecord(b []byte, record *message.Record) (encoded []byte, ok bool) {
	f, rest, ok := nextFrame(b)
	if !ok || len(rest) > 0 || !f.whole() || !f.kind().hasRecord() {
		return nil, false
	}
	extra, err := record.Decode(f.payload())
	return f.payload()[:len(f.payload())-len(extra)], err == nil
}
