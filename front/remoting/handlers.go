package remotingfront

import (
	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/internal/relay"
	"github.com/keelmq/keelmq/remoting"
)

// handler says how one request code is served. It has serve or async, which pass
// the principal on to the subject that checks its rights.
type handler struct {
	// serve returns the reply, or nil for a plain success.
	serve func(*session, access.Principal, *remoting.Command) (*remoting.Command, error)
	// async runs on the connection's goroutine. Unless it returns an error, it
	// responds by itself, now or later.
	async  func(*session, access.Principal, *remoting.Command, relay.Responder) error
	traits trait
	// arrive, if set, runs first, on the node that holds the client's connection.
	arrive func(*edge, *remoting.Command) error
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
		remoting.SendMessage:        {async: (*session).send, arrive: (*edge).noteSend},
		remoting.SendMessageV2:      {async: (*session).send, arrive: (*edge).noteSend},
		remoting.SendBatchMessage:   {async: (*session).send},
		remoting.SendReplyMessage:   {serve: (*session).sendReply},
		remoting.SendReplyMessageV2: {serve: (*session).sendReply},
		remoting.SendMessageBack:    {async: (*session).sendBack, traits: largeCommand},
		remoting.EndTransaction:     {async: (*session).endTransaction, traits: repeatable | largeCommand},
		remoting.RecallMessage:      {serve: (*session).recall},

		remoting.PullMessage:     {async: (*session).pull},
		remoting.LitePullMessage: {async: (*session).pull},
		remoting.QueryMessage:    {serve: (*session).queryByKey, traits: read | largeReply},
		remoting.ViewMessageByID: {serve: (*session).viewByPosition, traits: read | largeReply},

		remoting.PopMessage:          {async: (*session).pop},
		remoting.AckMessage:          {async: (*session).ack, traits: repeatable},
		remoting.BatchAckMessage:     {serve: (*session).batchAck, traits: repeatable},
		remoting.ChangeInvisibleTime: {async: (*session).changeInvisible, traits: repeatable},
		remoting.QueryAssignment:     {serve: (*session).queryAssignment, traits: read | largeReply},
		remoting.SetConsumeMode:      {serve: (*session).setConsumeMode, traits: repeatable},

		remoting.UpdateConsumerOffset: {async: (*session).commitOffset},
		remoting.QueryConsumerOffset:  {serve: (*session).consumerOffset, traits: read},
		remoting.SearchOffsetByTime:   {serve: (*session).offsetByTime, traits: read},
		remoting.GetMaxOffset:         {serve: (*session).queueBound, traits: read},
		remoting.GetMinOffset:         {serve: (*session).queueBound, traits: read},
		remoting.GetEarliestStoreTime: {serve: (*session).earliestStoreTime, traits: read},
		remoting.GetTopicStats:        {serve: (*session).topicStats, traits: read | largeReply},
		remoting.GetConsumeStats:      {serve: (*session).consumeStats, traits: read | largeReply},

		remoting.Heartbeat:            {serve: (*session).heartbeat, traits: inOrder | repeatable, arrive: (*edge).noteHeartbeat},
		remoting.UnregisterClient:     {serve: (*session).unregister, traits: inOrder | repeatable, arrive: (*edge).noteUnregister},
		remoting.RegisterFilterServer: {serve: (*session).registerFilterServer, traits: inOrder | repeatable, arrive: (*edge).noteFilterServer},
		remoting.EndSession:           {serve: (*session).end, traits: inOrder | repeatable},
		remoting.CheckClientConfig:    {serve: (*session).checkSubscription, traits: repeatable},
		remoting.GetConsumerList:      {serve: (*session).consumerList, traits: read},
		remoting.GetConsumerConns:     {serve: (*session).consumerConnections, traits: read | largeReply},
		remoting.GetProducerConns:     {serve: (*session).producerConnections, traits: read},
		remoting.LockQueues:           {serve: (*session).lock, traits: inOrder | repeatable},
		remoting.UnlockQueues:         {serve: (*session).unlock, traits: inOrder | repeatable},

		remoting.UpdateTopic:         {serve: (*session).updateTopic, traits: inOrder},
		remoting.DeleteTopicInBroker: {serve: (*session).deleteTopic, traits: inOrder},
		remoting.GetTopicConfig:      {serve: (*session).topicConfig, traits: read},
		remoting.GetAllTopicConfig:   {serve: (*session).allTopicConfigs, traits: read | largeReply},
		remoting.UpdateGroup:         {serve: (*session).updateGroup, traits: inOrder},
		remoting.DeleteGroup:         {serve: (*session).deleteGroup, traits: inOrder},
		remoting.GetGroupConfig:      {serve: (*session).groupConfig, traits: read},
		remoting.GetAllGroupConfig:   {serve: (*session).allGroupConfigs, traits: read | largeReply},

		remoting.GetBrokerConfig:         {serve: (*session).brokerConfig, traits: read},
		remoting.GetBrokerRuntimeInfo:    {serve: (*session).runtimeInfo, traits: read},
		remoting.GetStatsData:            {serve: (*session).statsData, traits: read},
		remoting.GetSystemTopicsOfBroker: {serve: (*session).listSystemTopics, traits: read},
		remoting.GetGroupsOfTopic:        {serve: (*session).groupsOfTopic, traits: read},
		remoting.GetTopicsOfGroup:        {serve: (*session).topicsOfGroup, traits: read},
		remoting.GetConsumeTimeSpan:      {serve: (*session).consumeTimeSpan, traits: read},
		remoting.GetAllProducers:         {serve: (*session).allProducers, traits: read | largeReply},

		remoting.GetConsumerStatus:      {serve: (*session).consumerStatus, traits: read},
		remoting.GetConsumerRunningInfo: {serve: (*session).runningInfo, traits: read},
		remoting.ConsumeMessageDirectly: {serve: (*session).consumeDirectly},
		remoting.ResetOffsetByTime:      {serve: (*session).resetByTime, traits: barrier},

		remoting.GetOverview:    {serve: (*session).overview, traits: read | largeReply},
		remoting.ListGroups:     {serve: (*session).listGroups, traits: read | largeReply},
		remoting.DescribeGroup:  {serve: (*session).describeGroup, traits: read | largeReply},
		remoting.ResolvePending: {serve: (*session).resolvePending, traits: read},
		remoting.ListPending:    {serve: (*session).listPending, traits: read | largeReply},
		remoting.PlanReset:      {serve: (*session).previewReset, traits: read},
		remoting.ApplyReset:     {serve: (*session).applyReset, traits: barrier},
		remoting.Redrive:        {serve: (*session).redrive, traits: repeatable},

		remoting.GetStatus:      {serve: (*session).status, traits: repeatable},
		remoting.TransferLeader: {serve: (*session).transferLeader},
		remoting.AddMember:      {serve: (*session).addMember, traits: repeatable},
		remoting.RemoveMember:   {serve: (*session).removeMember},

		remoting.GetLogRange: {serve: (*session).logRange, traits: read},
		// These run in order, so a connection has one part in memory at a time.
		remoting.ReadLog:        {serve: (*session).readPart, traits: inOrder | repeatable},
		remoting.ReadCheckpoint: {serve: (*session).readPart, traits: inOrder | repeatable},

		remoting.ListAccounts:  {serve: (*session).listAccounts, traits: read},
		remoting.PutAccounts:   {serve: (*session).putAccounts, traits: repeatable},
		remoting.DeleteAccount: {serve: (*session).deleteAccount, traits: repeatable},
	}
}
