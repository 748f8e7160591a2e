package message

// offsetSlack is how far outside its queues an offset may lie and still mean their nearest end.
const offsetSlack = 100

// CheckOffset refuses an offset that a person has typed if it is far outside the range of
// the queues that it is for, from first to end.
// It is then likely to be a time, or a slip that would skip the backlog. Zero always means the start.
func CheckOffset(offset, first, end int64) error {
	if offset > end+offsetSlack || offset != 0 && offset < first-offsetSlack {
		return Errorf(Invalid, "offset %d is far outside the queue, which has offsets %d to %d; a time in epoch milliseconds has 13 digits",
			offset, first, end)
	}
	return nil
}
