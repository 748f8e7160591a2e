package remoting

import "github.com/keelmq/keelmq/message"

// offsetSlack is how far outside its queues an offset may lie and still mean their nearest end.
const offsetSlack = 100

// CheckOffset refuses an offset that a person has typed if it is far outside the range of
// the queues that it is for. It is then likely to be a time, or a slip that would skip the backlog.
// Zero always means the start.
func CheckOffset(offset int64, queues QueueRange) error {
	if offset > queues.Max+offsetSlack || offset != 0 && offset < queues.Min-offsetSlack {
		return message.Errorf(message.Invalid, "offset %d is far outside the queue, which has offsets %d to %d; a time in epoch milliseconds has 13 digits",
			offset, queues.Min, queues.Max)
	}
	return nil
}

// LifeField is keelmq's own field of pulls, their replies and commits. It names the life of
// the queue that the offset is from: offsets are given out again after a restore, or when a
// topic is made anew. A client starts with NewPosition, and then repeats what replies say.
const (
	LifeField   = "keelmqLife"
	NewPosition = "new"
)
