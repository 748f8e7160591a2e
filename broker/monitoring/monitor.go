// Package monitoring reports what a broker group holds and does: to operators' tools, to the
// console and to Prometheus.
//
// Invariants:
//   - It changes nothing, and logs no entry.
//   - It reads the state one group and one topic at a time, so a report is no snapshot of
//     the whole, and holds up no commit.
//   - A scrape and the charts read no message's body.
package monitoring

import (
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/keelmq/keelmq/broker/groups"
	"github.com/keelmq/keelmq/broker/pending"
	"github.com/keelmq/keelmq/broker/traffic"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
)

// Options is what a Monitor needs of its node.
type Options struct {
	Replica *fsm.Replica
	Traffic *traffic.Counters
	// Now is the group's wall time.
	Now           func() time.Time
	IsSystemTopic func(name string) bool
	// AutoCreateGroups says that a deleted group would come back by use, and so still counts.
	AutoCreateGroups bool
	// Charts is how many groups have their lag sampled.
	Charts int
	Logger hclog.Logger
}

// Monitor is the part that lasts as long as the node.
type Monitor struct {
	opts    Options
	replica *fsm.Replica
	traffic *traffic.Counters
	charts  charts
}

// New returns a node's Monitor. The caller must call Run.
func New(opts Options) *Monitor {
	return &Monitor{opts: opts, replica: opts.Replica, traffic: opts.Traffic}
}

// Reports answers questions during one leadership.
type Reports struct {
	monitor *Monitor
	replica *fsm.Replica
	traffic *traffic.Counters
	groups  *groups.Groups
	pending *pending.Pending
}

// Reports returns those of a leadership.
func (m *Monitor) Reports(groups *groups.Groups, pending *pending.Pending) *Reports {
	return &Reports{monitor: m, replica: m.replica, traffic: m.traffic, groups: groups, pending: pending}
}

// groupNames returns the sorted names of the groups that users know of.
func (m *Monitor) groupNames() []string {
	names := slices.DeleteFunc(m.replica.AllGroups(), func(name string) bool { return name == message.RedriveGroup || !m.isListed(name) })
	slices.Sort(names)
	return names
}

func (m *Monitor) isListed(group string) bool {
	status := m.replica.GroupStatus(group)
	return status.Exists && (!status.Deleted || m.opts.AutoCreateGroups)
}

// since returns how long ago a time in epoch ms was, or zero if it is zero or yet to come.
func (m *Monitor) since(ms int64) time.Duration {
	if ms == 0 {
		return 0
	}
	return time.Duration(max(m.opts.Now().UnixMilli()-ms, 0)) * time.Millisecond
}
