package fsm

// These answer without the copy that Replica.Pending makes.

// PendingLimit returns the memory that all pending records may take.
func (r *Replica) PendingLimit() (limit int64) {
	r.view(func(s *replicaState) { limit = s.Pending.Limit() })
	return limit
}

// HasRoomForPending reports whether Commit would accept one more pending record in a topic.
func (r *Replica) HasRoomForPending(topic string) (hasRoom bool) {
	r.view(func(s *replicaState) { hasRoom = s.HasRoomForPending(topic) })
	return hasRoom
}

// PendingNeedsSweep reports whether records of deleted topics are still kept.
func (r *Replica) PendingNeedsSweep() (needed bool) {
	r.view(func(s *replicaState) { needed = s.Pending.NeedsSweep() })
	return needed
}

// HasUnadoptedPending reports whether there are pending records whose topic the state does not know.
func (r *Replica) HasUnadoptedPending() (has bool) {
	r.view(func(s *replicaState) { has = s.Pending.Owner(0).Memory != 0 })
	return has
}

// PendingLocation returns where a pending record lies now.
func (r *Replica) PendingLocation(h Handle) (location Location, pending bool) {
	r.view(func(s *replicaState) { location, pending = s.Pending.Location(h) })
	return location, pending
}

// PendingOwner returns the ID under which a topic's pending records are kept.
func (r *Replica) PendingOwner(topic string) (id uint32) {
	r.view(func(s *replicaState) { id = s.OwnerOf(topic).ID })
	return id
}

// NextDue returns when the next timer is due, in epoch ms, or zero if there is none.
func (r *Replica) NextDue() (due int64) {
	r.view(func(s *replicaState) { due = s.Pending.NextDue() })
	return due
}

// HalfAt returns the half message that was stored at a position, if it is still pending.
func (r *Replica) HalfAt(position int64) (half Half) {
	r.view(func(s *replicaState) { half, _ = s.Pending.Half(position) })
	return half
}
