package fsm

import "encoding/json"

// StateAsJSON and StateFromJSON let a test outside the package weigh the state.
func (r *Replica) StateAsJSON() []byte { return marshal(r.snapshot()) }

func StateFromJSON(encoded []byte) (any, error) {
	decoded := newState()
	return decoded, json.Unmarshal(encoded, decoded)
}
