// Package namesrv is the name server that every member runs, and the group's
// registration with other name servers.
//
// Invariants:
//   - Routes are answered by the node that was asked, from its replica. Changes
//     go through the leader and the log, so all members give the same answer.
//   - The group's own id 0 is the leader that the node knows. Through a short
//     election it is the node itself, which will relay.
//   - A node that cannot serve closes its connections instead of answering: Java
//     stays with a name server for as long as it is connected.
package namesrv

import (
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/secure"
	"github.com/keelmq/keelmq/raftlog"
	"github.com/keelmq/keelmq/remoting"
)

// Options is the name server's settings.
type Options struct {
	ClusterName, BrokerName string
	// BrokerAddr is where clients reach this node's broker.
	BrokerAddr string
	// ScanInterval is how often silent brokers are looked for, and BrokerExpiry
	// how long they may be silent.
	ScanInterval, BrokerExpiry time.Duration
	// Dial opens the connections to other name servers.
	Dial secure.DialFunc
	// Serving reports whether this node should be used now.
	Serving func() bool
	// Status describes this node.
	Status func() remoting.NodeStatus
	// Gate checks requests. Its Admin also signs the registrations with other name servers.
	Gate   *acl.Gate
	Logger hclog.Logger
}

// Server is one node's name service.
type Server struct {
	opts    Options
	group   *raftlog.Group
	replica *fsm.Replica
	leaders raftlog.PerLeadership[*leader]
}

// New returns the name server of a group's member. The caller must call Run.
func New(group *raftlog.Group, opts Options) *Server {
	s := &Server{opts: opts, group: group, replica: group.Replica()}
	s.leaders.New = s.newLeader
	return s
}

// Run scans for silent brokers while this node leads, until the group stops.
func (s *Server) Run() {
	s.group.Lead(func(l *raftlog.Leadership) { s.leaders.Get(l).scan() })
}
