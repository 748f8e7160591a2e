package fsm

// Snapshot lets the package's external tests look at the state.
func (r *Replica) Snapshot() *replicaState { return r.snapshot() }
