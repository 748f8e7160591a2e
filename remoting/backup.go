package remoting

// Requests with which a backup copies the committed log, on a broker port.
const (
	// GetLogRange returns a LogRange.
	GetLogRange Code = 9020
	// ReadLog returns some entries from the field "index" on, and ReadCheckpoint
	// the checkpoint before that entry. The field "group" must be the LogRange's.
	// The reply's field "size" is that of the whole answer, and its body is a part
	// that starts at the field "skip". QueryNotFound means that retention took it.
	ReadLog        Code = 9021
	ReadCheckpoint Code = 9022
)

// LogRange is the part of a group's log that is committed and retained.
type LogRange struct {
	// Group is the random ID that the group got when it was founded.
	Group      string `json:"group"`
	Cluster    string `json:"cluster"`
	BrokerName string `json:"brokerName"`
	First      uint64 `json:"first"`
	Last       uint64 `json:"last"`
	// End is the position after the last entry.
	End int64 `json:"end"`
}
