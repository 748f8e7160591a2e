package broker

import (
	"maps"

	"github.com/keelmq/keelmq/remoting"
)

// handler says how one request code is served. It has serve or async.
type handler struct {
	// serve returns the reply, or nil for a plain success.
	serve func(*session, *remoting.Command) (*remoting.Command, error)
	// async runs on the connection's goroutine. Unless it returns an error, it
	// responds by itself, now or later.
	async func(*session, *remoting.Command, remoting.Responder) error

	// inOrder runs serve on the connection's goroutine, so later requests see its effect.
	inOrder bool
	// barrier makes serve wait for proof that this node still leads.
	barrier bool
	// repeatable requests go to the next leader when their outcome is unknown.
	repeatable bool
	// silent requests get no reply when there is no leader, since clients misread
	// an error: Java 4 skips the backlog, and Go gives up its queues.
	silent bool
}

type serveFunc = func(*session, *remoting.Command) (*remoting.Command, error)

func read(serve serveFunc) handler { return handler{serve: serve, barrier: true, repeatable: true} }

func silentRead(serve serveFunc) handler {
	return handler{serve: serve, barrier: true, repeatable: true, silent: true}
}

func presence(serve serveFunc) handler { return handler{serve: serve, inOrder: true, repeatable: true} }

var handlers = map[remoting.Code]handler{}

func init() {
	for _, table := range []map[remoting.Code]handler{clientHandlers, clusterHandlers, adminHandlers, backupHandlers, accountHandlers} {
		maps.Copy(handlers, table)
	}
}

var clientHandlers = map[remoting.Code]handler{
	remoting.SendMessage:        {async: (*session).send},
	remoting.SendMessageV2:      {async: (*session).send},
	remoting.SendBatchMessage:   {async: (*session).send},
	remoting.SendReplyMessage:   {serve: (*session).sendReply},
	remoting.SendReplyMessageV2: {serve: (*session).sendReply},
	remoting.SendMessageBack:    {async: (*session).sendBack},
	remoting.EndTransaction:     {async: (*session).endTransaction, repeatable: true},
	remoting.RecallMessage:      {serve: (*session).recall},

	remoting.PullMessage:     {async: (*session).pull},
	remoting.LitePullMessage: {async: (*session).pull},
	remoting.QueryMessage:    read((*session).queryByKey),
	remoting.ViewMessageByID: read((*session).viewByPosition),

	remoting.UpdateConsumerOffset: {async: (*session).commitOffset},
	remoting.QueryConsumerOffset:  silentRead((*session).consumerOffset),
	remoting.SearchOffsetByTime:   silentRead((*session).offsetByTime),
	remoting.GetMaxOffset:         silentRead((*session).queueBound),
	remoting.GetMinOffset:         read((*session).queueBound),
	remoting.GetEarliestStoreTime: read((*session).earliestStoreTime),
	remoting.GetTopicStats:        read((*session).topicStats),
	remoting.GetConsumeStats:      read((*session).consumeStats),

	remoting.Heartbeat:            presence((*session).heartbeat),
	remoting.UnregisterClient:     presence((*session).unregister),
	remoting.RegisterFilterServer: presence((*session).registerFilterServer),
	remoting.EndSession:           presence((*session).end),
	remoting.CheckClientConfig:    {serve: (*session).checkSubscription, repeatable: true},
	remoting.GetConsumerList:      silentRead((*session).consumerList),
	remoting.GetConsumerConns:     read((*session).consumerConnections),
	remoting.GetProducerConns:     read((*session).producerConnections),
	remoting.LockQueues:           {serve: (*session).lock, inOrder: true, repeatable: true, silent: true},
	remoting.UnlockQueues:         presence((*session).unlock),

	remoting.UpdateTopic:         {serve: (*session).updateTopic, inOrder: true},
	remoting.DeleteTopicInBroker: {serve: (*session).deleteTopic, inOrder: true},
	remoting.GetTopicConfig:      read((*session).topicConfig),
	remoting.GetAllTopicConfig:   read((*session).allTopicConfigs),
	remoting.UpdateGroup:         {serve: (*session).updateGroup, inOrder: true},
	remoting.DeleteGroup:         {serve: (*session).deleteGroup, inOrder: true},
	remoting.GetGroupConfig:      read((*session).groupConfig),
	remoting.GetAllGroupConfig:   read((*session).allGroupConfigs),
}
