package remotingfront

import (
	"github.com/keelmq/keelmq/acl"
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
		remoting.SendMessage:        {async: (*session).send, rule: sends, arrive: (*edge).noteSend},
		remoting.SendMessageV2:      {async: (*session).send, rule: sends, arrive: (*edge).noteSend},
		remoting.SendBatchMessage:   {async: (*session).send, rule: sends},
		remoting.SendReplyMessage:   {serve: (*session).sendReply, rule: sends},
		remoting.SendReplyMessageV2: {serve: (*session).sendReply, rule: sends},
		remoting.SendMessageBack:    {async: (*session).sendBack, rule: sendsBack, traits: largeCommand},
		remoting.EndTransaction:     {async: (*session).endTransaction, rule: byHandler, traits: repeatable | largeCommand},
		remoting.RecallMessage:      {serve: (*session).recall, rule: topicRight(acl.Pub)},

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
		remoting.GetTopicStats:        {serve: (*session).topicStats, rule: seesTopic, traits: read | largeReply},
		remoting.GetConsumeStats:      {serve: (*session).consumeStats, rule: seesGroup("consumerGroup"), traits: read | largeReply},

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

		remoting.UpdateTopic:         {serve: (*session).updateTopic, rule: needs(acl.Admin), traits: inOrder},
		remoting.DeleteTopicInBroker: {serve: (*session).deleteTopic, rule: needs(acl.Admin), traits: inOrder},
		remoting.GetTopicConfig:      {serve: (*session).topicConfig, rule: seesTopic, traits: read},
		remoting.GetAllTopicConfig:   {serve: (*session).allTopicConfigs, rule: needs(acl.Monitor), traits: read | largeReply},
		remoting.UpdateGroup:         {serve: (*session).updateGroup, rule: byHandler, traits: inOrder},
		remoting.DeleteGroup:         {serve: (*session).deleteGroup, rule: byHandler, traits: inOrder},
		remoting.GetGroupConfig:      {serve: (*session).groupConfig, rule: byHandler, traits: read},
		remoting.GetAllGroupConfig:   {serve: (*session).allGroupConfigs, rule: byHandler, traits: read | largeReply},

		remoting.GetBrokerConfig:         {serve: (*session).brokerConfig, rule: needs(acl.Monitor), traits: read},
		remoting.GetBrokerRuntimeInfo:    {serve: (*session).runtimeInfo, rule: needs(acl.Monitor), traits: read},
		remoting.GetStatsData:            {serve: (*session).statsData, rule: needs(acl.Monitor), traits: read},
		remoting.GetSystemTopicsOfBroker: {serve: (*session).listSystemTopics, rule: needs(acl.Monitor), traits: read},
		remoting.GetGroupsOfTopic:        {serve: (*session).groupsOfTopic, rule: needs(acl.Monitor), traits: read},
		remoting.GetTopicsOfGroup:        {serve: (*session).topicsOfGroup, rule: seesGroup("group"), traits: read},
		remoting.GetConsumeTimeSpan:      {serve: (*session).consumeTimeSpan, rule: seesGroup("group"), traits: read},
		remoting.GetAllProducers:         {serve: (*session).allProducers, rule: needs(acl.Monitor), traits: read | largeReply},

		remoting.GetConsumerStatus:      {serve: (*session).consumerStatus, rule: needs(acl.Monitor), traits: read},
		remoting.GetConsumerRunningInfo: {serve: (*session).runningInfo, rule: needs(acl.Admin), traits: read},
		remoting.ConsumeMessageDirectly: {serve: (*session).consumeDirectly, rule: needs(acl.Admin)},
		remoting.ResetOffsetByTime:      {serve: (*session).resetByTime, rule: byHandler, traits: barrier},

		remoting.GetOverview:    {serve: (*session).overview, rule: needs(acl.Monitor), traits: read | largeReply},
		remoting.ListGroups:     {serve: (*session).listGroups, rule: needs(acl.Monitor), traits: read | largeReply},
		remoting.DescribeGroup:  {serve: (*session).describeGroup, rule: seesGroup("group"), traits: read | largeReply},
		remoting.ResolvePending: {serve: (*session).resolvePending, rule: needs(acl.Admin), traits: read},
		remoting.ListPending:    {serve: (*session).listPending, rule: needs(acl.Monitor), traits: read | largeReply},
		remoting.PlanReset:      {serve: (*session).previewReset, rule: byHandler, traits: read},
		remoting.ApplyReset:     {serve: (*session).applyReset, rule: byHandler, traits: barrier},
		remoting.Redrive:        {serve: (*session).redrive, rule: redrives, traits: repeatable},

		remoting.GetStatus:      {serve: (*session).status, rule: needs(acl.User), traits: repeatable},
		remoting.TransferLeader: {serve: (*session).transferLeader, rule: needs(acl.Admin)},
		remoting.AddMember:      {serve: (*session).addMember, rule: needs(acl.Admin), traits: repeatable},
		remoting.RemoveMember:   {serve: (*session).removeMember, rule: needs(acl.Admin)},

		remoting.GetLogRange: {serve: (*session).logRange, rule: needs(acl.Admin), traits: read},
		// These run in order, so a connection has one part in memory at a time.
		remoting.ReadLog:        {serve: inParts((*session).committedEntries), rule: needs(acl.Admin), traits: inOrder | repeatable},
		remoting.ReadCheckpoint: {serve: inParts((*session).checkpointFile), rule: needs(acl.Admin), traits: inOrder | repeatable},

		remoting.ListAccounts:  {serve: (*session).listAccounts, rule: needs(acl.Admin), traits: read},
		remoting.PutAccounts:   {serve: (*session).putAccounts, rule: needs(acl.Admin), traits: repeatable},
		remoting.DeleteAccount: {serve: (*session).deleteAccount, rule: needs(acl.Admin), traits: repeatable},
	}
}
