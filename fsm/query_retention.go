package fsm

// LogAges is what retention needs to know of the log.
type LogAges struct {
	// Oldest is zero if no segment is sealed. Next follows it.
	Oldest, Next, Open Segment
	// ServingTime is in ms, and PendingBytes is the size of the pending records.
	ServingTime, PendingBytes int64
}

// LogAges describes the ends of the log.
func (r *Replica) LogAges() (ages LogAges) {
	r.View(func(s *State) {
		ages = LogAges{Open: s.Open, ServingTime: s.ServingTime, PendingBytes: s.Pending.Bytes()}
		if len(s.Sealed) > 0 {
			ages.Oldest, ages.Next = s.Sealed[0], s.SegmentAfter(0)
		}
	})
	return ages
}

// MessagesDroppedBy counts the messages that a plan would take out of their queues.
func (r *Replica) MessagesDroppedBy(plan Retain) (count int64) {
	r.View(func(s *State) { count = plan.Messages(s) })
	return count
}
