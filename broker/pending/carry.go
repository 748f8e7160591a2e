package pending

import (
	"cmp"
	"errors"
	"slices"

	"github.com/keelmq/keelmq/broker/diskshares"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/store"
)

// carriedAtOnce is how many records are sorted into the order of the log, to be read in that order.
const carriedAtOnce = 32 << 10

// CarryForward stores anew the pending records that lie before a position.
func (p *Pending) CarryForward(position int64) (err error) {
	if err := p.sweep(); err != nil {
		return err
	}
	// Copying only some would use up the last room and free nothing.
	pending, size := p.replica.Pending(), int64(0)
	pending.Before(position, func(_ fsm.Handle, location fsm.Location) bool {
		size += int64(location.Size)
		return true
	})
	if err := p.lead.CheckRoom(size); err != nil {
		return err
	}
	var handles []fsm.Handle
	pending.Before(position, func(h fsm.Handle, _ fsm.Location) bool {
		handles = append(handles, h)
		if len(handles) == carriedAtOnce {
			handles, err = handles[:0], p.carry(handles)
		}
		return err == nil
	})
	if err != nil {
		return err
	}
	return p.carry(handles)
}

func (p *Pending) carry(handles []fsm.Handle) error {
	slices.SortFunc(handles, func(a, b fsm.Handle) int { return cmp.Compare(a.Position, b.Position) })
	records, entry := p.replica.Records(), p.Writer()
	for _, h := range handles {
		record, err := p.Read(records, h)
		switch {
		case errors.Is(err, fsm.ErrLost):
			record, err = records.Remains(h), nil
		case IsDamage(err):
			record, err = p.salvage(records, h, err)
		}
		if err == nil {
			err = entry.Add(entry.Commands.Carry(&record, h))
			// Its first charge, for itself and its later copy, goes with the old segment.
			p.opts.Disk.Charge(diskshares.OfMessage("", record.Topic), 2*record.Size())
		}
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
	}
	return entry.Flush()
}
