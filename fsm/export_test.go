package fsm

// Snapshot lets the package's external tests look at the state.
func (r *Replica) Snapshot() *replicaState { return r.snapshot() }

// AwaitBackground returns once the sealing and deleting that earlier commits began is over.
func (r *Replica) AwaitBackground() error { return r.background.wait() }
