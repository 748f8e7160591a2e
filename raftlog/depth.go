package raftlog

import (
	"slices"
	"time"

	"github.com/keelmq/keelmq/internal/pause"
)

// While entries are in Raft, what arrives forms the next one. Each entry costs every member an
// fsync, so the next one waits for a commit unless the network would keep it waiting for long.
const (
	// An entry of overlapSize is worth its fsync anywhere: it may join up to overlapDepth in Raft.
	overlapSize  = 256 << 10
	overlapDepth = 2
	// Each entrySpacing of the round trip to a majority allows one more entry in Raft.
	entrySpacing = 250 * time.Microsecond
	maxDepth     = 1024
	// maxBytesInRaft keeps those entries among the newest, which the store has in memory anyway.
	maxBytesInRaft = 8 << 20
)

// window is the entries in Raft: proposed, and with their outcome open. It is under the leadership's lock.
type window struct {
	entries, bytes int
	// newest is the index of the last one, or lower if a change of members came in between.
	newest uint64
	// roundTrip is the time in which a majority can answer, without its disks.
	roundTrip time.Duration
}

// takes reports whether an entry may be proposed now, with this node's log durable up to synced.
func (w *window) takes(large bool, synced uint64) bool {
	if w.entries == 0 || large && w.entries < overlapDepth {
		return true
	}
	depth := min(1+int(w.roundTrip/entrySpacing), maxDepth)
	return w.entries < depth && w.bytes < maxBytesInRaft && synced >= w.newest
}

// followRoundTrip keeps the window as deep as the network calls for.
func (l *Leadership) followRoundTrip() {
	g := l.group
	for again := true; again; again = pause.UntilTick(l.ctx, pulseInterval) {
		trips := []time.Duration{0} // this node's own
		for _, id := range g.config.otherVoters() {
			if g.followers.get(id, l.term).takesEntries() {
				trips = append(trips, g.timing.pulses.roundTrip(id))
			}
		}
		slices.Sort(trips)
		l.mu.Lock()
		l.inRaft.roundTrip = trips[min(len(g.config.voters())/2, len(trips)-1)]
		l.mu.Unlock()
	}
}

// synced proposes the entry that was waiting for this node's fsync of the one before it.
func (l *Leadership) synced() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.due() {
		l.work.Signal()
	}
}
