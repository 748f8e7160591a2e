package remoting

// Bits of a pull request's sysFlag.
const (
	PullCommitOffset = 0x1
	PullMayHold      = 0x2
	PullSubscription = 0x4
	PullClassFilter  = 0x8
	PullLite         = 0x10
)

// LifeField is keelmq's own field of pulls, their replies and commits. It names the life of
// the queue that the offset is from: offsets are given out again after a restore, or when a
// topic is made anew. A client starts with NewPosition, and then repeats what replies say.
const (
	LifeField   = "keelmqLife"
	NewPosition = "new"
)
