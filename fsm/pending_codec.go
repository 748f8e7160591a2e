package fsm

// clone is quick: the trees share their nodes until one of them changes.
func (p Pending) clone() Pending { return Pending{Timers: p.Timers.Clone(), Halves: p.Halves.Clone()} }

// append writes one row a record: its handle and place and, for a half message,
// its checks and its group.
func (p Pending) append(b []byte) []byte {
	numbers := func(values ...int64) {
		for _, n := range values {
			b = be.AppendUint64(b, uint64(n))
		}
	}
	p.Timers.Ascend(func(t Timer) bool {
		numbers(t.Due, t.Position, t.Place.Position, int64(t.Place.Size))
		return true
	})
	p.Halves.Ascend(func(h Half) bool {
		numbers(0, h.Position, h.Place.Position, int64(h.Place.Size), h.Since, h.Checks, int64(len(h.Group)))
		b = append(b, h.Group...)
		return true
	})
	return b
}

func (p Pending) decode(b []byte) (err error) {
	for len(b) > 0 {
		var row Half
		var size, length int64
		if b, err = readNumbers(b, &row.Due, &row.Position, &row.Place.Position, &size); err != nil {
			return err
		}
		if row.Place.Size = uint32(size); row.Due != 0 {
			p.Timers.ReplaceOrInsert(Timer{Handle: row.Handle, Place: row.Place})
			continue
		}
		if b, err = readNumbers(b, &row.Since, &row.Checks, &length); err != nil || uint64(length) > uint64(len(b)) {
			return errBadFrames
		}
		row.Group, b = string(b[:length]), b[length:]
		p.Halves.ReplaceOrInsert(row)
	}
	return nil
}
