package broker

import (
	"errors"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/store"
)

// carryForward stores anew the pending records that lie before a position.
func (l *leader) carryForward(position int64) error {
	// Copying only some would use up the last room and free nothing.
	var size int64
	l.replica.Pending().Before(position, func(_ fsm.Handle, place fsm.Place) bool {
		size += int64(place.Size)
		return true
	})
	if err := l.lead.CheckRoom(size); err != nil {
		return err
	}
	handles := l.replica.PendingBefore(position)
	records := l.replica.Records()
	var commands fsm.Commands
	for i, h := range handles {
		record, err := records.Pending(h)
		if err == nil {
			commands = commands.Carry(&record, h)
		} else if !errors.Is(err, store.ErrNotFound) {
			return err
		}
		if len(commands) >= movedPerEntry || i == len(handles)-1 {
			if _, err := l.lead.Do(commands); err != nil {
				return err
			}
			commands = commands[:0]
		}
	}
	return nil
}
