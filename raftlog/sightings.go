package raftlog

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/keelmq/keelmq/internal/pause"
	"github.com/keelmq/keelmq/store"
)

const (
	sightingsName = "seen"
	// maxSightings leaves room for former members, whose old folders may come back too.
	maxSightings = 2 * maxMembers
)

// sighting is how far a member has been seen to get. Each part stays true for as
// long as the member keeps what it has synced, whatever leaders come and go.
type sighting struct {
	// Term is one that the member has been in.
	Term uint64 `json:"term,omitempty"`
	// Match is what it acknowledged in that term. Only a later leader may truncate it.
	Match uint64 `json:"match,omitempty"`
	// Held is an entry that it had synced and that was committed, so nobody may.
	Held uint64 `json:"held,omitempty"`
	// HeldSince is the term in which that was seen.
	HeldSince uint64 `json:"heldSince,omitempty"`
}

func (s sighting) merge(other sighting) sighting {
	if cmp.Or(cmp.Compare(other.Term, s.Term), cmp.Compare(other.Match, s.Match)) > 0 {
		s.Term, s.Match = other.Term, other.Match
	}
	if other.Held > s.Held {
		s.Held, s.HeldSince = other.Held, other.HeldSince
	}
	return s
}

// isAheadOf reports whether a member in this term, with this log, has gone back.
func (s sighting) isAheadOf(term uint64, log store.Reach) bool {
	// If a later leader has left it short, the whole group has lost those entries, and
	// a new ID for this member would only cost the group its majority: see history.go.
	lacksHeld := log.Index < s.Held && log.Term <= s.HeldSince
	return lacksHeld || term < s.Term || term == s.Term && log.Index < s.Match
}

// sightings is the furthest that this node knows each member to have got. It has
// them from the answers to its requests, and from its leaders.
type sightings struct {
	mu    sync.Mutex
	table map[raft.ServerID]sighting
}

func (ss *sightings) note(id raft.ServerID, seen sighting) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if ss.table == nil {
		ss.table = map[raft.ServerID]sighting{}
	}
	ss.table[id] = ss.table[id].merge(seen)
	if len(ss.table) > maxSightings {
		older := func(a, b raft.ServerID) int {
			return cmp.Or(cmp.Compare(ss.table[a].Term, ss.table[b].Term), cmp.Compare(ss.table[a].Match, ss.table[b].Match))
		}
		delete(ss.table, slices.MinFunc(slices.Collect(maps.Keys(ss.table)), older))
	}
}

func (ss *sightings) of(id raft.ServerID) sighting {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	return ss.table[id]
}

func (ss *sightings) all() map[raft.ServerID]sighting {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	return maps.Clone(ss.table)
}

// spreadSightingsLoop has a leader tell its followers, who may outlive it.
func (g *Group) spreadSightingsLoop() {
	for pause.UntilTick(g.ctx, markInterval) {
		v, table := g.View(), g.sightings.all()
		for _, member := range g.config.members() {
			if v.Leadership == nil || g.followers.get(member.ID, v.Term).watches == 0 {
				continue
			}
			g.workers.Go(func() {
				ctx, cancel := context.WithTimeout(g.ctx, rpcTimeout)
				defer cancel()
				_ = call(ctx, &g.dialer, member, msgSightings, &table, &struct{}{}) // the next round makes up for it
			})
		}
	}
}

func (s *rpcServer) learnSightings(table *map[raft.ServerID]sighting) (struct{}, error) {
	for id, seen := range *table {
		s.sightings.note(id, seen)
	}
	return struct{}{}, nil
}
