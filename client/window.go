package client

import (
	"cmp"
	"context"
	"time"

	"github.com/keelmq/keelmq/remoting"
)

// window is a queue's messages from the oldest unfinished one to the last one
// fetched. The consumer's mutex guards it, and the methods in this file need it.
type window struct {
	entries []*Delivery
	next    int         // the first entry that was never handed out
	again   []*Delivery // redeliveries that are due
	bytes   int
	fetchAt int64 // the offset after the last one fetched
	endAt   int64 // where WithStopAtEnd stops
	out     int   // handed out and not settled, in any epoch
	// life is that of the queue from which the offsets are, as the broker names it, or empty.
	life string
	// epoch counts seeks. Settling a message of an earlier one changes nothing.
	epoch     int
	placed    bool // fetchAt is known
	open      bool // messages may be handed out
	listed    bool // the claim is in the consumer's ready list
	leaseEnd  time.Time
	interrupt context.CancelFunc // ends the pull in flight
}

// progress is the offset to commit: nothing before it is unfinished.
func (w *window) progress() int64 {
	if len(w.entries) > 0 {
		return w.entries[0].Offset
	}
	return w.fetchAt
}

func lifeOrAny(life string) string { return cmp.Or(life, remoting.NewPosition) }

func (q *claim) exhausted() bool { return q.placed && len(q.entries) == 0 && q.fetchAt >= q.endAt }

// share is the queue's part of the prefetch.
func (q *claim) share() int { return q.consumer.prefetch / max(len(q.consumer.claims), 1) }

func (q *claim) hasRoom() bool { return q.fetchAt < q.endAt && q.bytes <= q.share() }

func (q *claim) hasOffer() bool {
	switch {
	case !q.open || q.locks && time.Now().After(q.leaseEnd):
		return false
	case q.consumer.ordered:
		return q.out == 0 && (len(q.again) > 0 || q.next == 0 && len(q.entries) > 0)
	}
	return len(q.again) > 0 || q.next < len(q.entries)
}

// offer tells whoever waits that the window has changed.
func (q *claim) offer() {
	c := q.consumer
	if !q.listed && q.hasOffer() {
		q.listed, c.ready = true, append(c.ready, q)
		c.offered.Signal()
	}
	if q.exhausted() {
		c.offered.Broadcast()
	}
}

func (q *claim) handOut() (d *Delivery) {
	if len(q.again) > 0 {
		d, q.again = q.again[0], q.again[1:]
	} else {
		d = q.entries[q.next]
		q.next++
	}
	q.out++
	return d
}

func (q *claim) append(fetched []Delivery, next int64) {
	for i := range fetched {
		if d := &fetched[i]; d.Offset < q.endAt {
			d.claim, d.slot, d.epoch = q, d, q.epoch
			q.entries = append(q.entries, d)
			q.bytes += d.size
		}
	}
	q.fetchAt = min(next, max(q.endAt, q.fetchAt))
	q.offer()
}

// takeBack ends a delivery. Unless it is finished, its message stays in the window.
func (q *claim) takeBack(d *Delivery, finished bool) {
	if q.out--; q.out == 0 && !q.open {
		q.consumer.idle.Broadcast()
	}
	if finished && d.epoch == q.epoch {
		d.slot.finished = true
		for len(q.entries) > 0 && q.entries[0].finished {
			q.bytes -= q.entries[0].size
			q.entries[0], q.entries, q.next = nil, q.entries[1:], q.next-1
		}
		if q.hasRoom() {
			q.room.raise()
		}
	}
	q.offer()
}

// reset forgets what was fetched, and goes on from offset.
func (q *claim) reset(offset int64) {
	q.entries, q.again, q.next, q.bytes = nil, nil, 0, 0
	q.fetchAt, q.life = offset, ""
	q.epoch++
	if q.interrupt != nil {
		q.interrupt()
	}
	q.room.raise()
	q.offer()
}
