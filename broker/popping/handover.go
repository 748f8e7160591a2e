package popping

import (
	"cmp"
	"errors"
	"sync"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/store"
)

var recordBuffers = sync.Pool{New: func() any { return new([]byte) }}

// handOver reads the messages that Commit has granted, within the memory for replies. Those
// that the consumer does not get are given back at once.
func (r *receive) handOver(picks []pick, deliver func([]Delivery)) error {
	size := 0
	for _, pick := range picks {
		size += int(pick.location.Size)
	}
	handed := false
	err := r.replica.Log().ReadWhole(func() (err error) {
		r.consumer.limits.SendPage(r.ctx, size, func() { handed, err = r.readAndDeliver(picks, deliver) })
		return err
	})
	switch {
	case handed:
		return nil
	case err == nil || message.IsRefusal(err):
		r.giveBack(picks)
		return err
	case errors.Is(err, store.ErrNotFound): // retention has moved one, and the next receive finds its copy
		r.giveBack(picks)
		return nil
	}
	// One cannot be read. It stays hidden, so that it is not all that the next receive gets.
	r.complain("cannot read a message in flight", picks[0].GroupQueue, err)
	r.giveBack(picks[1:])
	return err
}

// readAndDeliver returns an error only if it cannot deliver the first of the picks.
func (r *receive) readAndDeliver(picks []pick, deliver func([]Delivery)) (handed bool, err error) {
	locations := make([]fsm.Location, 0, fsm.MaxDelivered)
	for _, pick := range picks {
		locations = append(locations, pick.location)
	}
	buffer := recordBuffers.Get().(*[]byte)
	defer recordBuffers.Put(buffer)
	records, count, err := r.replica.AppendRecords((*buffer)[:0], locations)
	if *buffer = records; count == 0 {
		return false, err
	}
	from := r.topic
	if picks[0].Topic != r.Topic {
		from = cmp.Or(r.retries, from)
	}
	if err := r.mayReceive(picks[0].Topic, records); err != nil {
		return false, err
	}
	deliveries := make([]Delivery, count)
	for i, rest := 0, records; i < count; i++ {
		rest, _ = deliveries[i].Record.Decode(rest) // it has just been checked
		r.describe(&deliveries[i], &picks[i])
	}
	if r.ctx.Err() != nil || !r.sending(picks[:count]) {
		return false, nil
	}
	if from.flow != nil {
		r.opts.Traffic.Delivered(from.flow, count, len(records))
	}
	deliver(deliveries)
	r.giveBack(picks[count:])
	return true, nil
}

// mayReceive checks the rights again, after the messages were read: the receive may have waited for long.
func (r *receive) mayReceive(topic string, records []byte) error {
	who, err := r.who.Current()
	if err != nil {
		return err
	}
	return cmp.Or(who.MayReadAs(r.Group, topic), who.MayReceive(topic, records))
}

func (r *receive) describe(d *Delivery, pick *pick) {
	d.Handle = Handle{Queue: pick.Queue, Offset: pick.Offset, Receipt: pick.Receipt, Retry: pick.Topic != r.Topic}
	d.Attempt, d.Invisible = int32(pick.attempt), r.Invisible
	d.Record.QueueOffset, d.Record.Position, d.Record.ReconsumeTimes = pick.Offset, pick.location.Position, d.Attempt-1
	if d.Handle.Retry {
		d.Record.Topic = cmp.Or(d.Record.Properties.Get(message.PropertyRetryTopic), r.Topic)
	}
}

// giveBack makes messages due at no cost of an attempt. If that fails, their invisible time ends by itself.
func (r *receive) giveBack(picks []pick) {
	if len(picks) == 0 {
		return
	}
	var commands fsm.Commands
	now := r.now()
	for _, pick := range picks {
		commands = commands.Hide(pick.Delivery, fsm.Hiding{Now: now, Until: now, Suspend: true})
	}
	go r.lead.Go(commands, func([]fsm.Result, error) {}) // the caller may hold memory that others wait for
}
