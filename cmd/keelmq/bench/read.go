package bench

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// StampSize is the start of a body that names the run and the time of sending.
// EndToEnd needs bodies at least this long.
const StampSize = 16

// Read measures reading a topic's backlog once, with one pull in flight for each
// queue. Latency is a pull's round trip.
func Read(ctx context.Context, c *client.Client, o Options) (Result, error) {
	targets, err := findTargets(ctx, c, o)
	if err != nil {
		return Result{}, err
	}
	var left atomic.Int64
	for _, t := range targets {
		left.Add(int64(len(t.queues)))
	}
	finished := make(chan struct{})
	return measure(ctx, o, finished, func(ctx context.Context, r *run) error {
		return r.startReaders(ctx, targets, func() {
			if left.Add(-1) == 0 {
				close(finished)
			}
		})
	})
}

// EndToEnd sends and reads at once, and counts what arrives. Latency is from a
// message's send to its arrival.
func EndToEnd(ctx context.Context, c *client.Client, o Options) (Result, error) {
	targets, err := prepare(ctx, c, o)
	if err != nil {
		return Result{}, err
	}
	return measure(ctx, o, nil, func(ctx context.Context, r *run) error {
		if err := r.startReaders(ctx, targets, nil); err != nil {
			return err
		}
		return r.startSenders(ctx, targets, false)
	})
}

// reader keeps one pull of one queue in flight.
type reader struct {
	*run
	line    *line
	header  remoting.PullHeader
	end     int64
	atEnd   func() // nil to follow new messages
	sentAt  time.Duration
	onReply func(*remoting.Command, error)
}

func (r *run) startReaders(ctx context.Context, targets []target, atEnd func()) error {
	for _, t := range targets {
		lines, err := r.dial(ctx, t)
		if err != nil {
			return err
		}
		for i, q := range t.queues {
			from := q.MinOffset
			if atEnd == nil {
				from = q.MaxOffset
			}
			rd := &reader{run: r, line: lines[i%len(lines)], end: q.MaxOffset, atEnd: atEnd}
			rd.onReply = rd.pulled
			rd.header = remoting.PullHeader{
				Group: message.ToolsGroup, Topic: q.Topic, Queue: q.QueueID, MaxCount: int32(min(r.Pull, math.MaxInt32)),
				SysFlag: remoting.PullMayHold | remoting.PullSubscription, Hold: 15 * time.Second,
				Subscription: remoting.Subscription{Expression: "*", Type: remoting.ExpressionTag},
			}
			rd.pull(from)
		}
	}
	return nil
}

func (r *reader) pull(offset int64) {
	if r.atEnd != nil && offset >= r.end {
		r.atEnd()
		return
	}
	r.header.Offset, r.sentAt = offset, r.now()
	r.issue(r.line, remoting.NewCommand(remoting.PullMessage, r.header.Fields()...), r.onReply)
}

func (r *reader) pulled(reply *remoting.Command, err error) {
	if err != nil {
		return
	}
	page, err := remoting.DecodePullReply(reply)
	if err != nil {
		r.fail(fmt.Errorf("a pull was refused: %s (code %d)", reply.Remark, reply.Code))
		return
	}
	if r.measuring.Load() {
		if err := r.count(reply.Body); err != nil {
			r.fail(err)
		}
	}
	r.pull(page.Next)
}

func (r *reader) count(records []byte) (err error) {
	now := r.now()
	if r.atEnd != nil {
		r.line.observe(now - r.sentAt)
	}
	for len(records) > 0 {
		var record message.Record
		if records, err = record.Decode(records); err != nil {
			return err
		}
		if body := record.Body; r.atEnd == nil {
			if len(body) < StampSize || binary.BigEndian.Uint64(body) != uint64(r.epoch.UnixNano()) {
				continue // another producer's
			}
			r.line.observe(now - time.Duration(binary.BigEndian.Uint64(body[8:])))
		}
		r.line.messages++
		r.line.bytes += int64(len(record.Body))
	}
	return nil
}
