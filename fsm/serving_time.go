package fsm

import "time"

// Serving time is the log's own clock, in ms. It runs only while the group has a
// leader, which advances it by its monotonic clock. Ages are measured on it, so no
// wall clock and no downtime makes anything older or younger.

// Elapse adds the command that advances the serving time. It ends an entry, and
// dates the records before it.
func (c Commands) Elapse(d time.Duration) Commands {
	c, start := c.begin(kindElapse)
	// The last byte is not zero, so that recovery can tell a whole entry from a torn one.
	c = append(be.AppendUint64(c, uint64(d.Milliseconds())), 0xFF)
	return c.end(start)
}

func (a *applier) elapse(payload []byte) (Result, error) {
	var ms int64
	if _, err := readNumbers(payload, &ms); err != nil {
		return Result{}, err
	}
	if a.ServingTime == 0 {
		a.startServingTime()
	}
	a.ServingTime += max(ms, 0)
	if a.storedRecord {
		if a.Open.Begun == 0 {
			a.Open.Begun = a.ServingTime
		}
		a.Open.Ended = a.ServingTime
	}
	return Result{}, nil
}

// startServingTime migrates a log of format 1, which has only wall times. The clock
// starts at that log's last time, so its messages keep the age that they had then.
func (a *applier) startServingTime() {
	a.ServingTime = max(a.previousTime, 1)
	a.Producers.Since = a.ServingTime
	date := func(seg *Segment) {
		seg.Begun, seg.Ended = min(seg.Oldest, a.ServingTime), min(seg.Newest, a.ServingTime)
	}
	for i := range a.Sealed {
		date(&a.Sealed[i])
	}
	date(&a.Open)
}
