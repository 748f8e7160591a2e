package driver

import (
	"testing"
	"time"
)

// Reader is a library's low-level pull consumer: the test chooses queues and offsets.
type Reader struct{ client }

// Reader starts a pull consumer.
func (d *Driver) Reader(t testing.TB, config Config) *Reader {
	t.Helper()
	return &Reader{d.open(t, "reader", config, nil)}
}

// PullResult is the answer to a pull.
type PullResult struct {
	Status         PullStatus
	Next, Min, Max int64
	Deliveries     []Delivery
}

// Pull asks for up to count messages from offset on. At the end of the queue, the broker may hold it for 20 s.
func (r *Reader) Pull(queue Queue, offset int64, count int) (PullResult, error) {
	reply, err := r.call(Request{Op: "pull", Queue: queue, Offset: offset, Count: count})
	return PullResult{reply.Status, reply.Offset, reply.Min, reply.Max, reply.Deliveries}, err
}

// Commit sends the group's offset to the broker. The libraries do not wait for an answer.
func (r *Reader) Commit(t testing.TB, queue Queue, offset int64) {
	t.Helper()
	r.must(t, Request{Op: "commit", Queue: queue, Offset: offset})
}

// Committed returns the group's offset. Go asks the broker only the first time.
func (r *Reader) Committed(t testing.TB, queue Queue) int64 {
	t.Helper()
	return r.must(t, Request{Op: "committed", Queue: queue}).Offset
}

// Search returns the offset that the broker gives for a store time.
func (r *Reader) Search(t testing.TB, queue Queue, at time.Time) int64 {
	t.Helper()
	return r.must(t, Request{Op: "search", Queue: queue, Millis: at.UnixMilli()}).Offset
}

// Bounds returns the queue's first offset, and the next to be written. Java only.
func (r *Reader) Bounds(t testing.TB, queue Queue) (first, end int64) {
	t.Helper()
	reply := r.must(t, Request{Op: "bounds", Queue: queue})
	return reply.Min, reply.Max
}
