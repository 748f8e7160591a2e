package fsm

import (
	"maps"
	"slices"
)

// Roster is what requests need to know of all of a group's members. Each member
// asks after each join or leave, so it is worked out once. It is never changed.
type Roster struct {
	// IDs is the client IDs, sorted.
	IDs []string
	// StartsByTime is set if any member starts at a timestamp.
	StartsByTime bool
}

// Roster describes the present members. Readers share the state's lock, hence the atomic.
func (g *Group) Roster() *Roster {
	r := g.roster.Load()
	if r == nil {
		r = &Roster{IDs: slices.Sorted(maps.Keys(g.Members))}
		for _, member := range g.Members {
			r.StartsByTime = r.StartsByTime || member.Consumer.ConsumeFrom == ConsumeFromTime
		}
		g.roster.Store(r)
	}
	return r
}
