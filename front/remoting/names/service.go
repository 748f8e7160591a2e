// Package names serves a name server over RocketMQ's remoting protocol, and registers
// this node with other name servers. The rules are in package namesrv.
//
// A node that cannot serve closes its connections instead of answering: Java stays
// with a name server for as long as it is connected.
package names

import (
	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/internal/secure"
	"github.com/keelmq/keelmq/namesrv"
	"github.com/keelmq/keelmq/raftlog"
	"github.com/keelmq/keelmq/remoting"
)

// Service implements relay.Service for the name server's port.
type Service struct {
	Server *namesrv.Server
	Group  *raftlog.Group
	// Gate authenticates requests. Its Admin also signs the registrations with other name servers.
	Gate   *acl.Gate
	Rights *access.Rights
	// Dial opens the connections to other name servers.
	Dial secure.DialFunc
	// Serving reports whether this node should be used now.
	Serving func() bool
	// Status describes this node.
	Status func() remoting.NodeStatus
}

// handler says how one request code is served. It has read or write.
type handler struct {
	// read runs on the node that was asked.
	read func(*Service, access.Principal, *remoting.Command) (*remoting.Command, error)
	// write runs on the leader. A nil reply is a plain success.
	write func(namesrv.Editor, *remoting.Command) (*remoting.Command, error)
	// anyTime is for a read that needs no routes, and that a node answers even if it cannot serve.
	anyTime bool
	// arrive, if set, runs before write, on the node that holds the connection.
	arrive func(*edge, remoting.BrokerHeader)
}

// handlers has a row for each request code that is served.
var handlers = map[remoting.Code]handler{
	remoting.GetStatus:          {read: (*Service).status, anyTime: true},
	remoting.GetRoute:           {read: (*Service).route},
	remoting.GetClusterInfo:     {read: (*Service).clusterInfo},
	remoting.GetAllTopics:       {read: (*Service).topics},
	remoting.GetTopicsByCluster: {read: (*Service).topics},
	remoting.GetSystemTopics:    {read: (*Service).systemTopics},
	remoting.GetKVConfig:        {read: (*Service).setting},

	remoting.RegisterBroker:       {write: register, arrive: (*edge).remember},
	remoting.QueryDataVersion:     {write: dataVersion, arrive: (*edge).remember},
	remoting.BrokerHeartbeat:      {write: heartbeat, arrive: (*edge).remember},
	remoting.UnregisterBroker:     {write: unregister, arrive: (*edge).forget},
	remoting.DeleteTopicInNamesrv: {write: deleteTopic},
	remoting.WipeWritePerm:        {write: setWritable},
	remoting.AddWritePerm:         {write: setWritable},
	remoting.PutKVConfig:          {write: setSetting},
	remoting.DeleteKVConfig:       {write: setSetting},
}

// principal returns who made a request that the gate has admitted.
func (s *Service) principal(request *remoting.Command) (access.Principal, error) {
	return s.Rights.Principal(request.Token, 0)
}
