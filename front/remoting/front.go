// Package remotingfront serves RocketMQ's broker requests. It decodes each, finds its
// principal, calls a subject of package broker, and encodes the result. It holds all that
// is known of clients' quirks, and no rule of the broker.
//
// A request first meets an edge, on the node that holds the client's connection, and then a
// session, on the leader. handlers.go has a row for each request code.
//
// Invariants:
//   - A reply that says "stored" follows the commit. Code 14 means that the
//     request stored nothing, and code 1 that its outcome is unknown.
//   - Pulls see only committed messages, so they need no proof of leadership. Any
//     answer that could rewind a group, move its queues or grant a lock waits for that proof.
//   - No handler runs without a principal, and the subject that it calls checks the rights.
package remotingfront

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/broker"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/admission"
	"github.com/keelmq/keelmq/raftlog"
	"github.com/keelmq/keelmq/remoting"
)

// Front is one node's service on the broker port.
type Front struct {
	core     *broker.Broker
	opts     broker.Options
	group    *raftlog.Group
	replica  *fsm.Replica
	gate     *acl.Gate
	site     Site
	requests *admission.Requests
	refusals *refusals
}

// New returns the front of a node's broker.
func New(core *broker.Broker, group *raftlog.Group, gate *acl.Gate, site Site) *Front {
	opts := core.Options()
	return &Front{
		core: core, opts: opts, group: group, replica: group.Replica(), gate: gate, site: site,
		requests: admission.NewRequests(admission.PlanFor(opts.Memory)), refusals: newRefusals(opts.Logger),
	}
}

// Requests returns the budgets of the requests that it serves.
func (f *Front) Requests() *admission.Requests { return f.requests }

// Serving reports whether clients could use this node now.
func (f *Front) Serving() bool { return f.replica.IsServing() && f.group.View().Ready }

// Status describes this node and its group.
func (f *Front) Status() remoting.NodeStatus {
	status := wireStatus(f.group.Status())
	status.Cluster, status.BrokerName = f.opts.ClusterName, f.opts.BrokerName
	nodes := f.replica.Routes().Nodes
	for i := range status.Members {
		status.Members[i].BrokerAddr = nodes[status.Members[i].Name]
	}
	return status
}

// Collector returns the count of refusals.
func (f *Front) Collector() prometheus.Collector { return f.refusals.count }
