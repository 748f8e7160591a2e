package remotingfront

import (
	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/internal/relay"
	"github.com/keelmq/keelmq/remoting"
)

// handler says how one request code is served. It has serve or async.
type handler struct {
	// serve returns the reply, or nil for a plain success.
	serve serveFunc
	// async runs on the connection's goroutine. Unless it returns an error, it
	// responds by itself, now or later.
	async func(*session, *remoting.Command, relay.Responder) error
	// rule says who may make the request. Without one, no account may.
	rule   rule
	traits trait
	// arrive, if set, runs first, on the node that holds the client's connection.
	arrive func(*edge, *remoting.Command) error
}

type serveFunc = func(*session, *remoting.Command) (*remoting.Command, error)

// withPrincipal serves a request with a method that passes its principal on to a subject.
func withPrincipal(serve func(*session, access.Principal, *remoting.Command) (*remoting.Command, error)) serveFunc {
	return func(s *session, request *remoting.Command) (*remoting.Command, error) {
		who, err := s.principal(request)
		if err != nil {
			return nil, err
		}
		return serve(s, who, request)
	}
}

type trait uint8

const (
	// inOrder runs serve on the connection's goroutine, so later requests see its effect.
	inOrder trait = 1 << iota
	// barrier makes serve wait for proof that this node still leads.
	barrier
	// repeatable requests go to the next leader when their outcome is unknown.
	repeatable
	// largeReply marks a request of a few bytes, other than a pull, that can ask for megabytes.
	largeReply
	// largeCommand marks a request of a few bytes that may take megabytes while it waits for Raft.
	largeCommand

	read = barrier | repeatable
)

func (h handler) is(t trait) bool { return h.traits&t == t }

// handlers has a row for each request code that is served. What a client gets
// when its request fails is in readings.
var handlers map[remoting.Code]handler

// The methods in the table refer back to it, so it cannot be the variable's initializer.
func init() {
	handlers = map[remoting.Code]handler{
		remoting.SendMessage:        {async: (*session).send, rule: byHandler, arrive: (*edge).noteSend},
		remoting.SendMessageV2:      {async: (*session).send, rule: byHandler, arrive: (*edge).noteSend},
		remoting.SendBatchMessage:   {async: (*session).send, rule: byHandler},
		remoting.SendReplyMessage:   {serve: (*session).sendReply, rule: byHandler},
		remoting.SendReplyMessageV2: {serve: (*session).sendReply, rule: byHandler},
		remoting.SendMessageBack:    {async: (*session).sendBack, rule: byHandler, traits: largeCommand},
		remoting.EndTransaction:     {async: (*session).endTransaction, rule: byHandler, traits: repeatable | largeCommand},
		remoting.RecallMessage:      {serve: (*session).recall, rule: byHandler},

		remoting.PullMessage:     {async: (*session).pull, rule: byHandler},
		remoting.LitePullMessage: {async: (*session).pull, rule: byHandler},
		remoting.QueryMessage:    {serve: (*session).queryByKey, rule: byHandler, traits: read | largeReply},
		remoting.ViewMessageByID: {serve: (*session).viewByPosition, rule: byHandler, traits: read | largeReply},

		remoting.UpdateConsumerOffset: {async: (*session).commitOffset, rule: byHandler},
		remoting.QueryConsumerOffset:  {serve: (*session).consumerOffset, rule: byHandler, traits: read},
		remoting.SearchOffsetByTime:   {serve: (*session).offsetByTime, rule: byHandler, traits: read},
		remoting.GetMaxOffset:         {serve: (*session).queueBound, rule: byHandler, traits: read},
		remoting.GetMinOffset:         {serve: (*session).queueBound, rule: byHandler, traits: read},
		remoting.GetEarliestStoreTime: {serve: (*session).earliestStoreTime, rule: byHandler, traits: read},
		remoting.GetTopicStats:        {serve: withPrincipal((*session).topicStats), rule: byHandler, traits: read | largeReply},
		remoting.GetConsumeStats:      {serve: withPrincipal((*session).consumeStats), rule: byHandler, traits: read | largeReply},

		remoting.Heartbeat:            {serve: (*session).heartbeat, rule: byHandler, traits: inOrder | repeatable, arrive: (*edge).noteHeartbeat},
		remoting.UnregisterClient:     {serve: (*session).unregister, rule: byHandler, traits: inOrder | repeatable, arrive: (*edge).noteUnregister},
		remoting.RegisterFilterServer: {serve: (*session).registerFilterServer, rule: byHandler, traits: inOrder | repeatable, arrive: (*edge).noteFilterServer},
		remoting.EndSession:           {serve: (*session).end, traits: inOrder | repeatable},
		remoting.CheckClientConfig:    {serve: (*session).checkSubscription, rule: needs(acl.User), traits: repeatable},
		remoting.GetConsumerList:      {serve: (*session).consumerList, rule: byHandler, traits: read},
		remoting.GetConsumerConns:     {serve: (*session).consumerConnections, rule: byHandler, traits: read | largeReply},
		remoting.GetProducerConns:     {serve: (*session).producerConnections, rule: byHandler, traits: read},
		remoting.LockQueues:           {serve: (*session).lock, rule: byHandler, traits: inOrder | repeatable},
		remoting.UnlockQueues:         {serve: (*session).unlock, rule: byHandler, traits: inOrder | repeatable},

		remoting.UpdateTopic:         {serve: (*session).updateTopic, rule: byHandler, traits: inOrder},
		remoting.DeleteTopicInBroker: {serve: (*session).deleteTopic, rule: byHandler, traits: inOrder},
		remoting.GetTopicConfig:      {serve: (*session).topicConfig, rule: byHandler, traits: read},
		remoting.GetAllTopicConfig:   {serve: (*session).allTopicConfigs, rule: byHandler, traits: read | largeReply},
		remoting.UpdateGroup:         {serve: (*session).updateGroup, rule: byHandler, traits: inOrder},
		remoting.DeleteGroup:         {serve: (*session).deleteGroup, rule: byHandler, traits: inOrder},
		remoting.GetGroupConfig:      {serve: (*session).groupConfig, rule: byHandler, traits: read},
		remoting.GetAllGroupConfig:   {serve: (*session).allGroupConfigs, rule: byHandler, traits: read | largeReply},

		remoting.GetBrokerConfig:         {serve: withPrincipal((*session).brokerConfig), rule: byHandler, traits: read},
		remoting.GetBrokerRuntimeInfo:    {serve: withPrincipal((*session).runtimeInfo), rule: byHandler, traits: read},
		remoting.GetStatsData:            {serve: withPrincipal((*session).statsData), rule: byHandler, traits: read},
		remoting.GetSystemTopicsOfBroker: {serve: withPrincipal((*session).listSystemTopics), rule: byHandler, traits: read},
		remoting.GetGroupsOfTopic:        {serve: withPrincipal((*session).groupsOfTopic), rule: byHandler, traits: read},
		remoting.GetTopicsOfGroup:        {serve: withPrincipal((*session).topicsOfGroup), rule: byHandler, traits: read},
		remoting.GetConsumeTimeSpan:      {serve: withPrincipal((*session).consumeTimeSpan), rule: byHandler, traits: read},
		remoting.GetAllProducers:         {serve: withPrincipal((*session).allProducers), rule: byHandler, traits: read | largeReply},

		remoting.GetConsumerStatus:      {serve: withPrincipal((*session).consumerStatus), rule: byHandler, traits: read},
		remoting.GetConsumerRunningInfo: {serve: withPrincipal((*session).runningInfo), rule: byHandler, traits: read},
		remoting.ConsumeMessageDirectly: {serve: withPrincipal((*session).consumeDirectly), rule: byHandler},
		remoting.ResetOffsetByTime:      {serve: (*session).resetByTime, rule: byHandler, traits: barrier},

		remoting.GetOverview:    {serve: withPrincipal((*session).overview), rule: byHandler, traits: read | largeReply},
		remoting.ListGroups:     {serve: withPrincipal((*session).listGroups), rule: byHandler, traits: read | largeReply},
		remoting.DescribeGroup:  {serve: withPrincipal((*session).describeGroup), rule: byHandler, traits: read | largeReply},
		remoting.ResolvePending: {serve: (*session).resolvePending, rule: byHandler, traits: read},
		remoting.ListPending:    {serve: (*session).listPending, rule: byHandler, traits: read | largeReply},
		remoting.PlanReset:      {serve: (*session).previewReset, rule: byHandler, traits: read},
		remoting.ApplyReset:     {serve: (*session).applyReset, rule: byHandler, traits: barrier},
		remoting.Redrive:        {serve: (*session).redrive, rule: byHandler, traits: repeatable},

		remoting.GetStatus:      {serve: withPrincipal((*session).status), rule: byHandler, traits: repeatable},
		remoting.TransferLeader: {serve: withPrincipal((*session).transferLeader), rule: byHandler},
		remoting.AddMember:      {serve: withPrincipal((*session).addMember), rule: byHandler, traits: repeatable},
		remoting.RemoveMember:   {serve: withPrincipal((*session).removeMember), rule: byHandler},

		remoting.GetLogRange: {serve: withPrincipal((*session).logRange), rule: byHandler, traits: read},
		// These run in order, so a connection has one part in memory at a time.
		remoting.ReadLog:        {serve: withPrincipal((*session).readPart), rule: byHandler, traits: inOrder | repeatable},
		remoting.ReadCheckpoint: {serve: withPrincipal((*session).readPart), rule: byHandler, traits: inOrder | repeatable},

		remoting.ListAccounts:  {serve: withPrincipal((*session).listAccounts), rule: byHandler, traits: read},
		remoting.PutAccounts:   {serve: withPrincipal((*session).putAccounts), rule: byHandler, traits: repeatable},
		remoting.DeleteAccount: {serve: withPrincipal((*session).deleteAccount), rule: byHandler, traits: repeatable},
	}
}
