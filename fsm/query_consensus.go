package fsm

import (
	"maps"
	"slices"
)

// Head is how far a state has got in the log, and who the members were then.
type Head struct {
	Index, Term uint64
	// Configuration is Raft's membership, in Raft's encoding.
	Configuration      []byte
	ConfigurationIndex uint64
}

func (s *replicaState) head() Head {
	return Head{Index: s.Index, Term: s.Term, Configuration: slices.Clone(s.Configuration), ConfigurationIndex: s.ConfigurationIndex}
}

// Head returns the last entry applied, and the membership as of it.
func (r *Replica) Head() Head {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.state.head()
}

// BaseHead returns the base checkpoint's file, and the head of the state in it.
func (r *Replica) BaseHead() ([]byte, Head, error) {
	file, base, err := r.Base()
	if err != nil {
		return nil, Head{}, err
	}
	return file, base.head(), nil
}

// LastEntryTime returns the wall time of the last entry with commands, in epoch ms, or zero.
func (r *Replica) LastEntryTime() int64 {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.state.Time
}

// SegmentStarts returns the positions at which the oldest retained segment and the open one begin.
func (r *Replica) SegmentStarts() (oldest, open int64) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.state.SegmentAfter(-1).Position, r.state.Open.Position
}

// SealedSegmentAt returns the sealed segment that holds a position, and the segment after it.
func (r *Replica) SealedSegmentAt(position int64) (segment, next Segment, found bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for i, sealed := range r.state.Sealed {
		if sealed.Position <= position {
			segment, next = sealed, r.state.SegmentAfter(i)
		}
	}
	return segment, next, position < next.Position
}

// ListedNodes returns, by name, the client addresses of the members that are in the routes.
func (r *Replica) ListedNodes() map[string]string {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return maps.Clone(r.state.Routes.Nodes)
}

// LastRouteChange returns the index of the last entry that changed the routes.
func (r *Replica) LastRouteChange() uint64 {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.state.Routes.Changed
}
