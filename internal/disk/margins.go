package disk

import (
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/store"
)

// Margins is what a disk must keep for the work of higher priorities.
type Margins struct {
	segment int64
	// releases is set aside for the pending records, and carry for copying those of one segment forward.
	releases, carry int64
	seal            int64
	// members share the disk, and each has a reserve on it.
	members int64
}

// Times returns the margins of a disk that several members share.
func (m Margins) Times(members int64) Margins {
	return Margins{m.segment, members * m.releases, members * m.carry, members * m.seal, members}
}

// Headroom returns, by priority, how much more a disk can take. Only the two
// highest may use the member's reserve.
func (m Margins) Headroom(d State) (room [fsm.Priorities]int64) {
	const mib = 1 << 20
	all, seals, carry := d.Free+m.members*d.Reserve, 2*m.seal, m.carry
	room[fsm.NewMessages] = d.Free - m.releases - seals - 2*m.segment - 8*mib
	room[fsm.Retries] = d.Free - m.releases - seals - m.segment - 6*mib
	room[fsm.Releases] = d.Free - carry - seals - 2*mib
	if all < carry+seals {
		carry = 0 // something else has taken that room, so consumers need not wait for it
	}
	room[fsm.Progress] = all - carry - seals - mib
	room[fsm.Freeing] = all - m.seal - 2*ZerosAhead
	return room
}

// MarginsFor returns the margins of a replica with these liabilities, whose log ends with last.
func MarginsFor(segmentSize int64, owed fsm.Liabilities, last store.Entry) Margins {
	return Margins{segment: segmentSize, releases: owed.Releases, carry: owed.Carry, seal: SealSize(owed, last), members: 1}
}

// Floor returns what a member must keep, to seal the entries that it has.
func (m Margins) Floor() int64 { return m.seal + ZerosAhead }
