package fsm

// State and View are for the front's sends and transactions, until those use queries.
type State = replicaState

// View is view.
func (r *Replica) View(read func(*State)) { r.view(read) }
