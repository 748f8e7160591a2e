package fsm

// Restoration is the latest restore or recovery. The zero value is none.
type Restoration struct {
	// Index and Time are those of its entry. The history that it replaced used the same indexes.
	Index uint64 `json:"index"`
	Time  int64  `json:"time"`
	// Ends is, by queue ID, where each queue that had messages ended.
	Ends map[uint32]int64 `json:"ends,omitempty"`
}
