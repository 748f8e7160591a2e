package workload

import (
	"math/rand/v2"
	"time"

	"github.com/keelmq/keelmq/jepsen-like/history"
	"github.com/keelmq/keelmq/message"
)

const (
	hoardTopic = "hoard"
	hoardDelay = 2 * time.Second
)

// A Hoard fills disks with large messages of one kind. Timers and half messages take their space a second
// time when they are delivered.
type Hoard struct {
	// Kind is history.Send, Schedule or Prepare.
	Kind history.Kind
	// Size is the bytes that have been acknowledged.
	Size int64

	client    *client
	undecided []history.Message
}

// NewHoard returns an empty hoard. Only one may be in use at a time.
func (e *Env) NewHoard(rng *rand.Rand) *Hoard {
	if e.hoarder == nil {
		e.hoarder = e.newClient(hugePrefix+"hoard", nil)
		watcher := e.newClient("watcher-"+hoardTopic, nil)
		e.hoarder.timeout, watcher.timeout = pinnedTimeout, pinnedTimeout
		e.Go(func() { watcher.tail(hoardTopic, 0, nil) })
	}
	kind := []history.Kind{history.Send, history.Schedule, history.Prepare}[rng.IntN(3)]
	if e.rec.Expires() {
		kind = history.Prepare // retention would take the others
	}
	return &Hoard{Kind: kind, client: e.hoarder}
}

// Grow sends one more message, and returns the operation.
func (h *Hoard) Grow() history.Op {
	c := h.client
	op := history.Op{Kind: h.Kind, Topic: hoardTopic, Messages: c.newMessage()}
	switch h.Kind {
	case history.Schedule:
		op.Due = c.rec.Now() + hoardDelay
		op = c.send(op, 0, delayedBy(hoardDelay))
	case history.Prepare:
		op = c.send(op, message.SysPrepared, immuneHalfProperties)
	default:
		op = c.send(op, 0, "")
	}
	if op.Outcome == history.OK {
		h.Size += hugeSize
		if h.Kind == history.Prepare {
			h.undecided = append(h.undecided, op.Messages[0])
		}
	}
	return op
}

// Commit commits the hoard's half messages, and reports whether it got through all of them.
func (h *Hoard) Commit() bool {
	for len(h.undecided) > 0 && h.client.decide(history.Commit, hoardTopic, h.undecided[0], false) == history.OK {
		h.undecided = h.undecided[1:]
	}
	return len(h.undecided) == 0
}
