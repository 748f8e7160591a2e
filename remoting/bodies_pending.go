package remoting

// The actions of ResolvePending.
const (
	// CancelTimers drops delayed messages and retries.
	CancelTimers = "cancel"
	// CommitTransactions and RollBackTransactions decide as their producer would.
	CommitTransactions   = "commit"
	RollBackTransactions = "rollback"
)

// PendingFilter chooses the pending messages that match all of its fields that are set.
type PendingFilter struct {
	Topic string `json:"topic,omitempty"`
	// Group is the consumer group of a retry, or the producer group of a transaction.
	Group string `json:"group,omitempty"`
	// Key is one of a message's keys.
	Key string `json:"key,omitempty"`
	// ID is the message's ID, or the offset ID that its send returned.
	ID string `json:"id,omitempty"`
	// Damaged chooses those that cannot be read.
	Damaged bool `json:"damaged,omitempty"`
}

// PendingQuery asks for a page of the pending messages: first the transactions, then the timers.
type PendingQuery struct {
	Filter PendingFilter `json:"filter"`
	// Timers and Transactions are how many of each to list. The rest are only counted.
	Timers       int `json:"timers"`
	Transactions int `json:"transactions"`
	// After is the last page's Next, and End the first page's End.
	After *PendingCursor `json:"after,omitempty"`
	End   int64          `json:"end,omitempty"`
}

// PendingCursor is the last message that a page has looked at.
type PendingCursor struct {
	Due      int64 `json:"due"`
	Position int64 `json:"position"`
}

// PendingList is the messages that are stored but not yet in a queue.
type PendingList struct {
	Broker string        `json:"broker"`
	Filter PendingFilter `json:"filter,omitzero"`
	// End is where the log ended when the list was begun. What was stored since is not in it.
	End int64 `json:"end"`
	// Timers has the soonest first, and Transactions the oldest.
	Timers       []PendingMessage `json:"timers"`
	Transactions []PendingMessage `json:"transactions"`
	// TimerCount and TransactionCount count all that match, listed or not.
	TimerCount       int `json:"timerCount"`
	TransactionCount int `json:"transactionCount"`
	// Next is set in a page that is not the last.
	Next *PendingCursor `json:"next,omitempty"`
}

// PendingMessage is a delayed message or an undecided transaction. Times are in epoch ms.
type PendingMessage struct {
	ID       string `json:"id"`
	Topic    string `json:"topic"`
	Keys     string `json:"keys,omitempty"`
	StoredAt int64  `json:"storedAt"`
	Due      int64  `json:"due,omitempty"`
	Group    string `json:"producerGroup,omitempty"`
	Checks   int64  `json:"checks,omitempty"`
	// Damaged means that it cannot be read, and so not delivered. Its keys and time may be missing.
	Damaged bool `json:"damaged,omitempty"`
}
