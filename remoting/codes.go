package remoting

// Code is a request code or, in a reply, a response code. The two ranges overlap.
type Code int32

// Requests to a broker.
const (
	SendMessage          Code = 10
	PullMessage          Code = 11
	QueryMessage         Code = 12
	QueryConsumerOffset  Code = 14
	UpdateConsumerOffset Code = 15
	UpdateTopic          Code = 17
	GetAllTopicConfig    Code = 21
	GetBrokerConfig      Code = 26
	GetBrokerRuntimeInfo Code = 28
	SearchOffsetByTime   Code = 29
	GetMaxOffset         Code = 30
	GetMinOffset         Code = 31
	GetEarliestStoreTime Code = 32
	ViewMessageByID      Code = 33
	Heartbeat            Code = 34
	UnregisterClient     Code = 35
	SendMessageBack      Code = 36
	EndTransaction       Code = 37
	GetConsumerList      Code = 38
	LockQueues           Code = 41
	UnlockQueues         Code = 42
	CheckClientConfig    Code = 46
	UpdateGroup          Code = 200
	GetAllGroupConfig    Code = 201
	GetTopicStats        Code = 202
	GetConsumerConns     Code = 203
	GetProducerConns     Code = 204
	DeleteGroup          Code = 207
	GetConsumeStats      Code = 208
	DeleteTopicInBroker  Code = 215
	RegisterFilterServer Code = 301
	SendMessageV2        Code = 310
	SendBatchMessage     Code = 320
	SendReplyMessage     Code = 324
	SendReplyMessageV2   Code = 325
	GetTopicConfig       Code = 351
	GetGroupConfig       Code = 352
	LitePullMessage      Code = 361
	RecallMessage        Code = 370
)

// Requests to a name server.
const (
	PutKVConfig          Code = 100
	GetKVConfig          Code = 101
	DeleteKVConfig       Code = 102
	RegisterBroker       Code = 103
	UnregisterBroker     Code = 104
	GetRoute             Code = 105
	GetClusterInfo       Code = 106
	WipeWritePerm        Code = 205
	GetAllTopics         Code = 206
	DeleteTopicInNamesrv Code = 216
	GetTopicsByCluster   Code = 224
	GetSystemTopics      Code = 304
	QueryDataVersion     Code = 322
	AddWritePerm         Code = 327
	BrokerHeartbeat      Code = 904
)

// Requests from a broker to a client.
const (
	CheckTransaction       Code = 39
	NotifyConsumersChanged Code = 40
	PushReplyMessage       Code = 326
)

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

// Response codes.
const (
	Success Code = 0
	// SystemError, in reply to a write, means that its outcome is unknown.
	SystemError      Code = 1
	SystemBusy       Code = 2
	CodeNotSupported Code = 3
	MessageIllegal   Code = 13
	// ServiceNotAvailable means that the request stored nothing and may be repeated.
	ServiceNotAvailable     Code = 14
	NoPermission            Code = 16
	TopicNotExist           Code = 17
	PullNotFound            Code = 19
	PullRetryImmediately    Code = 20
	PullOffsetMoved         Code = 21
	QueryNotFound           Code = 22
	SubscriptionParseFailed Code = 23
	SubscriptionNotExist    Code = 24
	SubscriptionNotLatest   Code = 25
	GroupNotExist           Code = 26
	InvalidParameter        Code = 29
	ConsumerNotOnline       Code = 206
)

// Bits of a pull request's sysFlag.
const (
	PullCommitOffset = 0x1
	PullMayHold      = 0x2
	PullSubscription = 0x4
	PullClassFilter  = 0x8
	PullLite         = 0x10
)

// Version is the RocketMQ release, 4.9.8, that keelmq reports in its frames.
const Version = 409

// Language is the implementation language that a peer reports.
type Language uint8

// The languages that keelmq itself refers to.
const (
	LanguageJava  Language = 0
	LanguageCPP   Language = 1
	LanguageOther Language = 7
	LanguageGo    Language = 9
)

var languageNames = []string{
	"JAVA", "CPP", "DOTNET", "PYTHON", "DELPHI", "ERLANG", "RUBY",
	"OTHER", "HTTP", "GO", "PHP", "OMS", "RUST", "NODE_JS",
}

func (l Language) String() string {
	if int(l) >= len(languageNames) {
		l = LanguageOther
	}
	return languageNames[l]
}

func parseLanguage(name []byte) Language {
	for i, known := range languageNames {
		if known == string(name) {
			return Language(i)
		}
	}
	return LanguageOther
}

// EndSession is the last request that the leader gets for a connection. It never comes from a
// client. Its field "closed" is "true" if the client itself hung up.
const EndSession Code = 9100

// ReplayField marks a request that a node repeats to a new leader.
const ReplayField = "keelmqReplay"
