package memory

import "math/bits"

// MayGrow reports whether one user of a room may have more of it: own is what it has,
// and used what all have together.
//
// A user alone gets half. Each further one that takes all it can gets less than the last,
// but leaves more than it takes: a hundred of them still leave one part in 200. The
// largest user is refused first, so the others go on as they were.
//
// Commit decides by it, so it must stay as it is.
func MayGrow(own, used, limit int64) bool {
	free := limit - used
	if free <= 0 {
		return false
	}
	// own/limit < 2 * (free/limit)², in 128 bits.
	hasHigh, hasLow := bits.Mul64(uint64(max(own, 0)), uint64(limit))
	mayHigh, mayLow := bits.Mul64(uint64(2*free), uint64(free))
	return hasHigh < mayHigh || hasHigh == mayHigh && hasLow < mayLow
}
