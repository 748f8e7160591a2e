package remotingfront

import (
	"cmp"
	"errors"
	"slices"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/store"
)

// carriedAtOnce is how many records are sorted into the order of the log, to be read in that order.
const carriedAtOnce = 32 << 10

// carryForward stores anew the pending records that lie before a position.
func (l *leader) carryForward(position int64) (err error) {
	if err := l.sweepPending(); err != nil {
		return err
	}
	// Copying only some would use up the last room and free nothing.
	pending, size := l.replica.Pending(), int64(0)
	pending.Before(position, func(_ fsm.Handle, location fsm.Location) bool {
		size += int64(location.Size)
		return true
	})
	if err := l.lead.CheckRoom(size); err != nil {
		return err
	}
	var handles []fsm.Handle
	pending.Before(position, func(h fsm.Handle, _ fsm.Location) bool {
		handles = append(handles, h)
		if len(handles) == carriedAtOnce {
			handles, err = handles[:0], l.carry(handles)
		}
		return err == nil
	})
	if err != nil {
		return err
	}
	return l.carry(handles)
}

func (l *leader) carry(handles []fsm.Handle) error {
	slices.SortFunc(handles, func(a, b fsm.Handle) int { return cmp.Compare(a.Position, b.Position) })
	records, entry := l.replica.Records(), entryWriter{lead: l.lead}
	for _, h := range handles {
		record, err := l.readPending(records, h)
		switch {
		case errors.Is(err, fsm.ErrLost):
			record, err = records.Remains(h), nil
		case isDamage(err):
			record, err = l.salvage(records, h, err)
		}
		if err == nil {
			err = entry.add(entry.commands.Carry(&record, h))
		}
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
	}
	return entry.flush()
}
