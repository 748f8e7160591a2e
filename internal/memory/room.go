package memory

import (
	"runtime"
	"sync/atomic"
)

// Room is memory that many users share, each by its Allowance.
type Room struct {
	limit int64
	// free is what each user may have however full the room is.
	free int64
	used atomic.Int64
}

// NewRoom returns a room of limit bytes, beside which each user has free bytes of its own.
func NewRoom(limit, free int64) *Room { return &Room{limit: limit, free: free} }

// Allowance is one user's part of a Room. What it has taken returns to the room
// when it is garbage collected, so it needs no closing.
type Allowance struct {
	room *Room
	own  *atomic.Int64
}

// Allowance returns that of a new user.
func (r *Room) Allowance() *Allowance {
	a := &Allowance{room: r, own: new(atomic.Int64)}
	runtime.AddCleanup(a, func(own *atomic.Int64) { r.used.Add(-r.shared(own.Load())) }, a.own)
	return a
}

// shared is the part of a user's memory that counts towards the limit.
func (r *Room) shared(own int64) int64 { return max(own-r.free, 0) }

// Take reports whether the user may have n more bytes, and counts them if so.
func (a *Allowance) Take(n int) bool {
	own, used := a.add(int64(n))
	if n <= 0 || own == 0 || MayGrow(own, used, a.room.limit) {
		return true
	}
	a.Return(n)
	return false
}

// Force counts n more bytes, whatever the room has left.
func (a *Allowance) Force(n int) { a.add(int64(n)) }

// Return undoes Take or Force.
func (a *Allowance) Return(n int) { a.add(-int64(n)) }

func (a *Allowance) add(n int64) (own, used int64) {
	r, after := a.room, a.own.Add(n)
	defer runtime.KeepAlive(a)
	return r.shared(after), r.used.Add(r.shared(after) - r.shared(after-n))
}
