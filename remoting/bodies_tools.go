package remoting

// GroupList is the reply to GetGroupsOfTopic.
type GroupList struct {
	Groups []string `json:"groupList"`
}

// Point is a figure at a time, in epoch ms.
type Point struct {
	Time  int64   `json:"time"`
	Value float64 `json:"value"`
}

// Overview is what a broker group holds and does.
type Overview struct {
	// In and Out are messages a second, over the last half hour.
	In           []Point        `json:"in"`
	Out          []Point        `json:"out"`
	Topics       []TopicSummary `json:"topics"`
	Clients      []ClientInfo   `json:"clients"`
	Timers       int            `json:"timers"`
	Transactions int            `json:"transactions"`
}

// TopicSummary is a topic in figures.
type TopicSummary struct {
	Name     string `json:"name"`
	System   bool   `json:"system"`
	Queues   int32  `json:"queues"`
	Messages int64  `json:"messages"`
	// Rate is messages a second, over the last minute.
	Rate float64 `json:"rate"`
}

// ClientInfo is a live client in one of its groups.
type ClientInfo struct {
	Connection
	Group string `json:"group"`
	// Role is "producer", "push", "pull" or "broadcast".
	Role          string         `json:"role"`
	Subscriptions []Subscription `json:"subscriptions,omitempty"`
}

// GroupSummary is a consumer group in figures.
type GroupSummary struct {
	Name    string   `json:"name"`
	Broker  string   `json:"broker"`
	Members int      `json:"members"`
	Topics  []string `json:"topics"`
	// Lag counts the messages that the group has yet to commit, retries included.
	Lag int64 `json:"lag"`
	// HiddenLag is the part of it in queues that are written but not read.
	HiddenLag int64 `json:"hiddenLag,omitempty"`
	// InFlight is the part of Lag that POP consumers have not acknowledged.
	InFlight int64 `json:"inFlight"`
	// DeadLetters counts those that have not been redriven.
	DeadLetters int64 `json:"deadLetters"`
	// Conflict names two members that subscribe differently.
	Conflict string `json:"conflict,omitempty"`
	// Twins names two processes that use one client ID.
	Twins string `json:"duplicateClientId,omitempty"`
}

// GroupDetail is all that is known of a consumer group.
type GroupDetail struct {
	GroupSummary
	Clients []ClientInfo `json:"clients"`
	Queues  []GroupQueue `json:"queues"`
	// DeadLetterQueues has, as Committed, the first dead letter that was not redriven.
	DeadLetterQueues []GroupQueue `json:"deadLetterQueues"`
	LagHistory       []Point      `json:"lagHistory"`
}

// GroupQueue is a group's place in a queue.
type GroupQueue struct {
	Queue
	// Committed is the next offset that the group will read, and End the next to be stored.
	Committed int64 `json:"committed"`
	End       int64 `json:"end"`
	// Lag leaves out what has expired, and what POP consumers have acknowledged. InFlight is the part that they have not.
	Lag      int64 `json:"lag"`
	InFlight int64 `json:"inFlight"`
	// WaitingSince is when the oldest of those messages was stored, in epoch ms.
	WaitingSince int64 `json:"waitingSince,omitempty"`
	// Owner is the live member that last pulled from the queue.
	Owner string `json:"owner,omitempty"`
	// Resetting means that the owner has yet to follow a reset.
	Resetting bool `json:"resetting,omitempty"`
	// Hidden means that the topic has too few read queues for consumers to see this one.
	Hidden bool `json:"hidden,omitempty"`
}

// Move is one queue's part of a reset.
type Move struct {
	Queue
	From int64 `json:"from"`
	To   int64 `json:"to"`
}
