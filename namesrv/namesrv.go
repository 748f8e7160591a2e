// Package namesrv is the route tables that every member serves, and the rules for
// changing them. It knows no wire protocol.
//
// Invariants:
//   - Routes are answered by the node that was asked, from its replica. Changes
//     go through the leader and the log, so all members give the same answer.
//   - The group's own ID 0 is the leader that the node knows. Through a short
//     election it is the node itself, which will relay.
//   - The registered tables are read from a snapshot, so no listing holds up a commit.
package namesrv

import (
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/housekeeping"
	"github.com/keelmq/keelmq/raftlog"
)

// MasterID is the ID of the broker that takes its group's writes.
const MasterID = 0

// Options is the name server's settings.
type Options struct {
	ClusterName, BrokerName string
	// BrokerAddr is where clients reach this node's broker.
	BrokerAddr string
	// ScanInterval is how often silent brokers are looked for, and BrokerExpiry
	// how long they may be silent.
	ScanInterval, BrokerExpiry time.Duration
	Logger                     hclog.Logger
}

// Server is one node's name service.
type Server struct {
	opts    Options
	group   *raftlog.Group
	replica *fsm.Replica
	brokers raftlog.PerLeadership[*housekeeping.Brokers]
}

// New returns the name server of a group's member. The caller must call Run.
func New(group *raftlog.Group, opts Options) *Server {
	s := &Server{opts: opts, group: group, replica: group.Replica()}
	s.brokers.New = func(lead *raftlog.Leadership) *housekeeping.Brokers {
		return housekeeping.NewBrokers(lead, s.replica.Routes(), housekeeping.BrokersOptions{
			ScanInterval: opts.ScanInterval, Expiry: opts.BrokerExpiry, Logger: opts.Logger,
		})
	}
	return s
}

// Options returns the settings in force.
func (s *Server) Options() Options { return s.opts }

// Run scans for silent brokers while this node leads, until the group stops.
func (s *Server) Run() {
	s.group.Lead(func(lead *raftlog.Leadership) { s.brokers.Get(lead).Run() })
}
