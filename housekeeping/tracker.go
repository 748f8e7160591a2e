// Package housekeeping finds the clients and brokers that have fallen silent.
//
// Invariants:
//   - All of it lives in the leader's memory, for one leadership. A follower has
//     no Tracker, so it never scans.
//   - A new leader adopts what the log lists with a fresh clock, so a failover
//     evicts nobody.
//   - Silence is counted in scans, not read off a clock: a jump of the wall clock,
//     or a pause of this process, evicts nobody either.
package housekeeping

import (
	"context"
	"iter"
	"maps"
	"slices"
	"time"
)

// Every calls scan at each interval until ctx ends.
func Every(ctx context.Context, interval time.Duration, scan func()) {
	tick := time.NewTicker(interval)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			scan()
		case <-ctx.Done():
			return
		}
	}
}

// Tracker knows how long each member K has been silent, and on which
// connections C it has spoken. It has no lock of its own.
type Tracker[K, C comparable] struct {
	limit   int // scans that a member may miss
	members map[K]*member[C]
	byConn  map[C]map[K]struct{}
}

type member[C comparable] struct {
	missed int
	conns  []C
}

// NewTracker returns a Tracker that is to be scanned at each interval, and that
// expires members at the first scan after they have been silent for expiry.
func NewTracker[K, C comparable](interval, expiry time.Duration) *Tracker[K, C] {
	return &Tracker[K, C]{limit: int((expiry + interval - 1) / interval), members: map[K]*member[C]{}, byConn: map[C]map[K]struct{}{}}
}

// Adopt starts the clock of a member that has no connection yet.
func (t *Tracker[K, C]) Adopt(key K) { t.members[key] = &member[C]{} }

// Has reports whether a member is tracked.
func (t *Tracker[K, C]) Has(key K) bool { return t.members[key] != nil }

// Len returns the number of members.
func (t *Tracker[K, C]) Len() int { return len(t.members) }

// Touch notes that a member has spoken on conn, and reports whether it is new.
func (t *Tracker[K, C]) Touch(key K, conn C) (isNew bool) {
	if isNew = !t.Has(key); isNew {
		t.Adopt(key)
	}
	m := t.members[key]
	m.missed, m.conns = 0, append(without(m.conns, conn), conn)
	if t.byConn[conn] == nil {
		t.byConn[conn] = map[K]struct{}{}
	}
	t.byConn[conn][key] = struct{}{}
	return isNew
}

func without[C comparable](conns []C, conn C) []C {
	return slices.DeleteFunc(conns, func(c C) bool { return c == conn })
}

// Conn returns the connection on which a member last spoke.
func (t *Tracker[K, C]) Conn(key K) (conn C, ok bool) {
	if m := t.members[key]; m != nil && len(m.conns) > 0 {
		return m.conns[len(m.conns)-1], true
	}
	return conn, false
}

// Conns returns a member's connections, the one on which it last spoke at the end.
// The slice is valid until the Tracker next changes.
func (t *Tracker[K, C]) Conns(key K) []C {
	if m := t.members[key]; m != nil {
		return m.conns
	}
	return nil
}

// Keys yields every member.
func (t *Tracker[K, C]) Keys() iter.Seq[K] { return maps.Keys(t.members) }

// Remove forgets a member, and returns its connections that now carry no other.
func (t *Tracker[K, C]) Remove(key K) (unused []C) {
	if m := t.members[key]; m != nil {
		for _, conn := range m.conns {
			if delete(t.byConn[conn], key); len(t.byConn[conn]) == 0 {
				delete(t.byConn, conn)
				unused = append(unused, conn)
			}
		}
	}
	delete(t.members, key)
	return unused
}

// Detach forgets a connection whose fate is unknown. Its members stay until they
// expire. It returns those that have no other connection.
func (t *Tracker[K, C]) Detach(conn C) (orphans []K) {
	for key := range t.byConn[conn] {
		m := t.members[key]
		if m.conns = without(m.conns, conn); len(m.conns) == 0 {
			orphans = append(orphans, key)
		}
	}
	delete(t.byConn, conn)
	return orphans
}

// Closed forgets a connection that its peer closed, and removes and returns the
// members that had no other.
func (t *Tracker[K, C]) Closed(conn C) (gone []K) {
	gone = t.Detach(conn)
	for _, key := range gone {
		delete(t.members, key)
	}
	return gone
}

// Scan removes and returns the members that have been silent for too long, and
// the connections that carried only such members.
func (t *Tracker[K, C]) Scan() (expired []K, unused []C) {
	for key, m := range t.members {
		if m.missed++; m.missed > t.limit {
			expired, unused = append(expired, key), append(unused, t.Remove(key)...)
		}
	}
	return expired, unused
}
