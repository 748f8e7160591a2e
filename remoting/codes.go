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

// Requests of RocketMQ's tools to a broker.
const (
	ResetOffsetByTime        Code = 222
	GetConsumerStatus        Code = 223
	GetGroupsOfTopic         Code = 300
	GetConsumeTimeSpan       Code = 303
	GetSystemTopicsOfBroker  Code = 305
	GetConsumerRunningInfo   Code = 307 // passed on to the client under the same code
	ConsumeMessageDirectly   Code = 309 // likewise
	GetStatsData             Code = 315
	GetAllProducers          Code = 328
	GetTopicsOfGroup         Code = 343
	ResetClientOffsets       Code = 220 // from a broker to a client
	GetConsumerStatusOfOwner Code = 221 // from a broker to a client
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

// ConsumeTimeout is the response code for a client that did not answer the broker.
const ConsumeTimeout Code = 207
