package remoting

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
