// Package remotingfront serves RocketMQ's broker requests on the leader.
//
// Invariants:
//   - A reply that says "stored" follows the commit. Code 14 means that the
//     request stored nothing, and code 1 that its outcome is unknown.
//   - Pulls see only committed messages, so they need no proof of leadership. Any
//     answer that could rewind a group, move its queues or grant a lock waits for
//     an entry of its own leadership to commit.
//   - No handler runs before its rule in handlers.go has allowed the request.
//   - All that a new leader needs is in the replica. What is kept here, for one
//     leadership, is only connections and clocks.
package remotingfront

import (
	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/broker"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/raftlog"
	"github.com/keelmq/keelmq/remoting"
)

// Broker is one node's broker service.
type Broker struct {
	core     *broker.Broker
	opts     broker.Options
	logger   hclog.Logger
	group    *raftlog.Group
	replica  *fsm.Replica
	gate     *acl.Gate
	leaders  raftlog.PerLeadership[*leader]
	site     Site
	room     *room
	refusals *refusals
}

// New returns the broker of a group's member. The caller must call Run.
func New(core *broker.Broker, group *raftlog.Group, gate *acl.Gate, site Site) *Broker {
	opts := core.Options()
	limit := opts.Memory
	b := &Broker{core: core, opts: opts, logger: opts.Logger, group: group, gate: gate, replica: group.Replica(), site: site, room: newRoom(limit)}
	b.refusals = newRefusals(opts.Logger)
	b.leaders.New = b.newLeader
	return b
}

// Run does the broker's background work until the group stops.
func (b *Broker) Run() {
}

// Status describes this node and its group.
func (b *Broker) Status() remoting.NodeStatus {
	status := wireStatus(b.group.Status())
	status.Cluster, status.BrokerName = b.opts.ClusterName, b.opts.BrokerName
	nodes := b.replica.Routes().Nodes
	for i := range status.Members {
		status.Members[i].BrokerAddr = nodes[status.Members[i].Name]
	}
	return status
}

// Collector returns the count of refusals.
func (b *Broker) Collector() prometheus.Collector { return b.refusals.count }

// now is the group's wall time, in epoch ms.
func (b *Broker) now() int64 { return b.group.Now().UnixMilli() }

// leader is the broker's state for one leadership.
type leader struct {
	*Broker
	subjects *broker.Leader
	lead     *raftlog.Leadership
}

func (b *Broker) newLeader(lead *raftlog.Leadership) *leader {
	l := &leader{Broker: b, subjects: b.core.Leader(lead), lead: lead}
	return l
}
