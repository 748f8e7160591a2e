package remoting

// Requests that only keelmq serves.
const (
	// GetStatus returns a NodeStatus: the leader's on a broker port, and the
	// asked node's own on a name server port, where it needs no leader.
	GetStatus Code = 9001
	// TransferLeader, on a broker port, hands the leadership to the member in
	// the field "to", or to the best one. The reply's field "leader" names it.
	TransferLeader Code = 9002
	// AddMember takes the fields "name", "addr" and "observer".
	AddMember Code = 9003
	// RemoveMember takes the field "name".
	RemoveMember Code = 9004
)

// Requests of keelmq's own tools to a broker.
const (
	// GetOverview returns an Overview.
	GetOverview Code = 9030
	// ListGroups returns a GroupSummary for each consumer group.
	ListGroups Code = 9031
	// DescribeGroup returns the GroupDetail of the field "group": with "deadLettersOnly", just its DeadLetterQueues.
	DescribeGroup Code = 9032
	// PlanReset has the fields of ResetOffsetByTime. It changes nothing, and returns a Move for each queue.
	PlanReset Code = 9033
	// ApplyReset stores the Moves in its body for the fields "group" and "topic".
	ApplyReset Code = 9034
	// Redrive gives "group" some of the dead letters in "queueId" below offset "before" back.
	// The reply's "count" says how many, and "next" which is the first that is left.
	Redrive Code = 9036
)

// Requests of keelmq's own tools about pending messages. The body of each is a PendingQuery.
const (
	// ListPending returns a page as a PendingList.
	ListPending Code = 9035
	// ResolvePending does the field "action" to the messages of a page, and returns a
	// PendingList that only counts those.
	ResolvePending Code = 9037
)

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

// Requests that manage a broker group's accounts.
const (
	// ListAccounts returns the accounts without their secrets.
	ListAccounts Code = 9060
	// PutAccounts stores all the accounts in its body, or none. It answers
	// AccountChanged if one of them does not quote the version that it replaces.
	PutAccounts Code = 9061
	// DeleteAccount takes the field "name".
	DeleteAccount Code = 9062
)

// AccountChanged is the response code for a change that another has overtaken.
const AccountChanged Code = 9063

// EndSession is the last request that the leader gets for a connection. It never comes from a
// client. Its field "closed" is "true" if the client itself hung up.
const EndSession Code = 9100

// ReplayField marks a request that a node repeats to a new leader.
const ReplayField = "keelmqReplay"
